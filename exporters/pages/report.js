// The sections of report.html.

const RIGHT = "number", LONG = "long";
const WORDS = {
  jax: {marker: "a StepTraceAnnotation",   probed: "launches and annotations",
        array: "array", fusedNote: " ~ marks an estimated share of fused ops."},
  torch: {marker: "a record_function range",  probed: "annotations",
          array: "tensor", fusedNote: ""}};
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const about = (row, text) => row.shared_ns && text ? `~${text}` : text;
const runs = (row) => (row.count_min === row.count_max ? "" : "~") + count(row.count);
const leftOut = (view, name) => view.rows.length >= view.top &&
  faint(`The page has the ${view.top} largest, and jitscope report --by ${name} has all.`);

// Each line that has time or memory, with an anchor of our own making.
function listLines(data) {
  const lines = new Map();
  for (const [kind, rows] of [["cost", data.source.rows], ["memory", data.memory.rows]]) {
    for (const row of rows.filter((each) => each.file)) {
      const {name, file, line} = row, id = `${file}:${line}`;
      if (!lines.has(id)) lines.set(id, {name, file, line, anchor: `line${lines.size}`});
      lines.get(id)[kind] = row;
    }
  }
  return [...lines.values()];
}

function lineLink({lines}, name) {
  const [line, other] = lines.filter((each) => each.name === name);
  return line && !other ? html("a", {href: `#${line.anchor}`}, name) : name;
}

function drawFindings(data) {
  const drawOne = (finding) => html("div", {class: "finding"},
    html("b", {}, finding.title),
    finding.cost_ns > 0 &&
      ` costs about ${Math.round(100 * finding.cost_ns / data.duration_ns)}% of the time`,
    finding.source && [", at ", lineLink(data, finding.source)],
    html("p", {}, finding.evidence), html("p", {}, html("b", {}, "Next: "), finding.next_step));
  return section("findings", "Findings",
    data.findings.length ? data.findings.map(drawOne)
                         : html("p", {}, "None of the causes of slowness that jitscope knows was found."),
    drawCards(data));
}

const countSteps = (series) =>
  `${series.count_max == null ? "at least " : series.count_max > series.count ? "about " : ""}${count(series.count)} step${series.count === 1 ? "" : "s"}`;

function drawCards(data) {
  const [series] = data.series, {quality, tree} = data;
  const scope = heaviestPath(tree).at(-1);
  const line = most(data.lines.filter((each) => each.cost), (each) => data.cost(each.cost));
  const share = (ns) => `${percent(ns / tree.total)} of ${data.device} time`;
  const isImported = data.notice_details.some((notice) => notice.kind === "imported");
  return html("div", {class: "cards"},
    series && card("Mean step", time(series.mean_ns),
      `${countSteps(series)}, median ${series.timed < series.count / 2 ? "~" : ""}${time(series.median_ns)}`),
    scope && card("Costliest scope", scope.fullLabel.replaceAll("/", "/\u200b"),
      [about(scope.row, share(ownCost(scope))), layersIn(scope).length > 0 && ", without the scopes in it"]),
    line && data.cost(line.cost) > 0 &&
      card("Costliest line", lineLink(data, line.name), about(line.cost, share(data.cost(line.cost)))),
    card("This recording",
      isImported ? "another profiler's" : quality.overhead == null ? "cost unknown" : `cost the job ~${percent(quality.overhead)}`,
      [!isImported && `${data.words.probed} ${percent(quality.coverage)} probed, ${count(quality.lost_events)} events lost, `,
       html("a", {href: "#quality"}, `${data.notices.length} notice${data.notices.length === 1 ? "" : "s"}`)]));
}

function drawSeries(series, data) {
  const share = (ns) => percent(ns / series.wall_ns);
  const asides = {gc_ns: "garbage collection", collective_ns: "collectives", checkpoint_ns: "checkpoints"};
  return [
    html("p", {}, `${capital(countSteps(series))} `,
      series.annotated ? "annotated as " : series.from_samples ? "as turns of " : "between calls of ",
      html("b", {}, series.name), data.series_count > 1 && ` in process ${series.pid}`,
      series.rank != null && ` (rank ${series.rank})`,
      `: mean ${time(series.mean_ns)}, median ${time(series.median_ns)}, longest ${time(series.max_ns)}.`,
      Object.keys(asides).filter((name) => series[name] > series.wall_ns / 200)
        .map((name) => ` ${share(series[name])} of their time was ${asides[name]}.`),
      series.gpu_wall_ns > 0 &&
        ` A GPU was busy for ${percent(Math.max(0, series.gpu_ns / series.gpu_wall_ns - (series.collective_ns ?? 0) / series.wall_ns))}.`),
    stepChart(series, data.duration_ns),
    html("p", {}, Object.keys(PARTS).filter((part) => series[`${part}_ns`] > series.wall_ns / 1000)
      .map((part) => key(part, `${PARTS[part]} ${share(series[`${part}_ns`])}`)))];
}

function drawSteps(data) {
  if (!data.series.length)
    return section("steps", "Steps", faint("No whole step was recorded: no loop was seen to turn twice. " +
      `To mark one, put ${data.words.marker} around it.`));
  return section("steps", "Steps", data.series.map((series) => drawSeries(series, data)),
    faint("A bar is a step, or the mean of several short ones, and a dot is an outlier. Point at one for its " +
          "figures. A bar is pale where steps were only counted, and is cut at the top of the chart.",
          data.series_count > data.series.length &&
            ` ${data.series_count - data.series.length} more loops are in jitscope report --by step.`));
}

function drawAccount({account, calls}) {
  const drivers = account.filter((driver) => driver.leading);
  const threads = sum(drivers, (driver) => driver.threads);
  const total = (name) => sum(drivers, (driver) => driver[`${name}_ns`]);
  const share = (name) => percent(total(name) / total("wall"));
  const asides = {idle: "waiting for something to do", import: "imports"};
  return calls.rows.length > 0 && section("account", "Wall time",
    html("p", {}, Object.keys(PARTS).filter((part) => total(part) > total("wall") / 200)
      .map((part) => key(part, `${PARTS[part]} ${share(part)}`)),
      Object.keys(asides).filter((name) => total(name) > total("wall") / 50)
        .map((name) => ` ${share(name)} was ${asides[name]}.`)),
    flameGraph(callTree(calls.rows, total("wall")), "function", (node) => node.kind === "user"),
    faint("Each function has the time of all that it calls and waits for. Orange is your code, and grey is " +
          "native code. Click a box to zoom in, and the top row to zoom out.",
          threads > 1 && ` The times of ${threads} threads that drive the job are added up.`));
}

function drawScopes(data) {
  const hot = new Set(heaviestPath(data.tree));
  return section("scopes", `${data.device} time by scope`,
    data.tree.total ? flameGraph(data.tree, "scope", (node) => hot.has(node)) : faint("No samples were recorded."),
    faint("Click a box to zoom in, and the top row to zoom out. Orange leads to the scope with the most " +
          "time of its own, and grey is time outside ops.", data.words.fusedNote),
    leftOut(data.scope, "scope"));
}

function explainText(file, data) {
  if (!file) return faint("The text of this file is not in the capture.");
  if (file.error) return warn(`This file could not be read: ${file.error}.`);
  return [file.newer && warn("This file was changed after the job started, so its lines may have moved."),
          file.withheld && faint("Some lines are left out, since their strings could not be told from their code."),
          data.commands.length > 1 && faint(`The text is as process ${file.pid} saw it.`)];
}

function drawFile(path, lines, data) {
  const file = data.files[path], texts = file?.lines ?? {};
  const byNumber = new Map(lines.map((line) => [line.line, line]));
  const numbers = [...new Set([...Object.keys(texts).map(Number), ...byNumber.keys()])];
  const drawLine = (number, index) => {
    const {anchor, cost, memory} = byNumber.get(number) ?? {};
    const ns = cost ? data.cost(cost) : 0;
    const cells = [cost?.total_wall_ns ? percent(cost.total_wall_ns / data.wall) : "",
                   cost?.total_wall_ns ? time(cost.total_wall_ns) : "",
                   ns ? about(cost, percent(ns / data.tree.total)) : "", ns ? time(ns) : "",
                   bytes(memory?.bytes), signed(memory?.growth_bytes, bytes)];
    return html("tr", {...(anchor && {id: anchor}),
                       class: index && numbers[index - 1] < number - 1 ? "after-gap" : "",
                       style: `background: rgb(var(--heat) / ${0.5 * Math.max(ns / data.hottest, (cost?.self_wall_ns ?? 0) / data.wall)})`},
      cells.map((cell) => html("td", {class: RIGHT}, cell)),
      html("td", {class: "number faint"}, number),
      html("td", {class: "text"}, texts[number] ?? html("i", {}, (cost ?? memory).function)));
  };
  const headings = ["Share", "Wall time", "Share", `${data.device} time`, `Live ${data.words.array}s`, "Growth", "Line"];
  return [html("h3", {}, path), explainText(file, data),
    html("table", {class: "code"},
      html("tr", {}, headings.map((name) => html("th", {class: RIGHT}, name)), html("th")),
      numbers.sort((a, b) => a - b).map(drawLine))];
}

function drawSource(data) {
  const files = new Map();
  for (const line of data.lines) files.set(line.file, [...files.get(line.file) ?? [], line]);
  const drawn = [...files].map(([path, lines]) => drawFile(path, lines, data));
  return section("source", "Your code",
    drawn.length ? drawn : faint("No sample was in a line of Python."), leftOut(data.source, "source"));
}

function drawOps(data) {
  const rows = data.op.rows.filter((row) => !row.role);
  const ns = (row) => data.device === "GPU" ? row.gpu_ns : row.cpu_ns;
  return rows.length > 0 && section("ops", "Ops", table(rows, [
    ["Share", (row) => percent(ns(row) / data.tree.total), RIGHT],
    [`${data.device} time`, (row) => time(ns(row)), RIGHT],
    ["Runs", runs, RIGHT],
    ["GFLOP/s", (row) => row.flops_per_second && (row.flops_per_second / 1e9).toFixed(1), RIGHT],
    ["Op", (row) => row.name],
    ["Shape", (row) => row.shape],
    ["Operands", (row) => row.operand_shapes && (row.operand_shapes_assumed ? "~" : "") + row.operand_shapes.join(" ")],
    ["Line", (row) => row.sources?.length > 0 && [lineLink(data, row.sources[0]), row.sources.length > 1 && "+"]],
    ["Scope", (row) => row.scopes?.length > 0 && row.scope_label + (row.scopes.length > 1 ? " +" : ""), LONG],
  ]), faint("+ marks a fused op that has more lines or scopes."), leftOut(data.op, "op"));
}

function drawMemory(data) {
  const curves = [["arrays", "Live arrays", "execution"], ["tensors", "Live tensors", "execution"],
                  ["allocated", "Memory allocated on the GPUs", "execution"],
                  ["resident", "Resident memory", "python"], ["private", "Private memory", "python"]];
  const drawCurves = (process) => curves.filter(([key]) => process[key]?.length > 1)
    .map(([key, name, colour]) => [html("h3", {}, `${name} of process ${process.pid}`),
                                   memoryChart(process[key], data.duration_ns, colour, key === "resident")]);
  const roles = data.memory.processes.flatMap(({pid, roles}) => roles.map((role) => ({pid, ...role})));
  const allocators = data.memory.processes.flatMap((process) => process.allocators);
  return section("memory", "Memory",
    data.memory_curves.length ? data.memory_curves.map(drawCurves)
                              : faint("This capture holds no memory data."),
    data.memory.processes.some((process) => process.torn) &&
      warn(`Some ${data.words.array}s came or went while they were read, so these figures may be low.`),
    table(allocators, [
      ["In use", (row) => bytes(row.bytes_in_use), RIGHT], ["Peak", (row) => bytes(row.peak_bytes), RIGHT],
      ["Limit", (row) => bytes(row.limit_bytes), RIGHT], ["Pool", (row) => bytes(row.pool_bytes), RIGHT],
      ["Largest free", (row) => bytes(row.largest_free_bytes), RIGHT], ["Retries", (row) => count(row.retries), RIGHT],
      ["Allocator", (row) => row.name]]),
    roles.length > 0 && html("h3", {}, "Tensors at the end, by their role"),
    table(roles, [["Bytes", (row) => bytes(row.bytes), RIGHT], ["Tensors", (row) => count(row.count), RIGHT],
                  ["Role", (row) => row.name], ["Process", (row) => row.pid]], 6),
    data.memory.rows.length > 0 && html("h3", {}, data.memory.rows.some((row) => row.role)
      ? "What holds memory at the end" : `Live ${data.words.array}s at the end, by the line that made them`),
    table(data.memory.rows, [
      ["Bytes", (row) => bytes(row.bytes), RIGHT],
      ["Growth", (row) => signed(row.growth_bytes, bytes), RIGHT],
      [capital(`${data.words.array}s`), (row) => row.role !== "host" && count(row.count), RIGHT],
      ["Role", (row) => row.role],
      [roles.length ? "Held by" : "Line", (row) => lineLink(data, row.name)],
      ["Shapes", (row) => row.shapes.map((shape) => (shape.count ? `${shape.count} × ` : "") + shape.name).join(", "), LONG],
    ], 6),
    data.buffer.rows.length > 0 && html("h3", {}, "At the peak of each jitted function"),
    table(data.buffer.rows, [
      ["Bytes", (row) => bytes(row.bytes), RIGHT], ["Module", (row) => row.module],
      ["Kind", (row) => row.kind + (row.kept_for_backward ? ", kept for the backward pass" : "") +
                        (row.could_be_donated ? ", could be donated" : "")],
      ["Shape", (row) => row.shape ?? row.name], ["Line", (row) => lineLink(data, row.sources?.[0])],
      ["Scope", (row) => row.scopes?.[0], LONG],
    ], 6));
}

function drawRest(data) {
  const part = (id, title, rows, columns) => rows.length > 0 && section(id, title, table(rows, columns, 6));
  const total = ["Total", (row) => time(row.wall_ns), RIGHT];
  return [
    part("modules", "Jitted functions", data.frontend === "jax" ? data.rows : [], [
      ["Launches", runs, RIGHT], ["Mean", (row) => time(row.mean_ns), RIGHT],
      ["Temporaries", (row) => bytes(row.temp_bytes), RIGHT], ["Module", (row) => row.name, LONG]]),
    part("compiles", "Compilations", data.compile.rows, [
      ["Count", (row) => row.count, RIGHT], total, ["Function", (row) => row.name],
      ["Called at", (row) => lineLink(data, row.caller)],
      ["What changed", (row) => row.compilations.at(-1)?.reason ?? row.compilations.at(-1)?.change, LONG]]),
    part("idle", "Why a GPU was idle", data.idle.rows, [total, ["Cause", (row) => row.name, LONG]]),
    part("collectives", "Collectives", data.collective.rows, [
      ["Count", (row) => count(row.count), RIGHT], total, ["Not hidden", (row) => time(row.exposed_ns), RIGHT],
      ["Bytes", (row) => bytes(row.bytes), RIGHT],
      ["GB/s", (row) => row.bytes_per_second && (row.bytes_per_second / 1e9).toFixed(1), RIGHT],
      ["Collective", (row) => row.name], ["Group", (row) => row.group], ["Line", (row) => lineLink(data, row.source), LONG]]),
    part("waits", "Waits that held up the job", data.wait.rows.filter((row) => row.stalled_ns), [
      ["Held up", (row) => time(row.stalled_ns), RIGHT], ["Line", (row) => lineLink(data, row.name)],
      ["Reason", (row) => row.reason, LONG]])];
}

function drawQuality({quality, notices, words}) {
  return section("quality", "Coverage, loss and cost",
    html("p", {}, `${capital(words.probed)} were probed for ${percent(quality.coverage)} of the time, and ` +
      `scheduling for ${percent(quality.scheduling_coverage)}. CPU times are from ${count(quality.samples)} ` +
      `samples, of which ${count(quality.unnamed_samples)} are in code with no name. ` +
      `${count(quality.lost_events)} events, ${count(quality.lost_samples)} samples and ` +
      `${count(quality.lost_gpu_records)} GPU records were lost. `,
      quality.overhead != null && `By its own account, jitscope slowed the job by ${percent(quality.overhead)}.`),
    !quality.complete && warn("The recording did not end in good order, so its last moments are missing."),
    noticeList(notices));
}

function draw(data) {
  data.words = WORDS[data.frontend];
  data.device = data.scope.rows.some((row) => row.gpu_ns) ? "GPU" : "CPU";
  data.cost = (row) => (data.device === "GPU" ? row.apportioned_gpu_ns : row.apportioned_ns) ?? 0;
  data.tree = scopeTree(data.scope.rows, data.cost);
  data.lines = listLines(data);
  data.wall = sum(data.account.filter((driver) => driver.leading), (driver) => driver.wall_ns) || 1;
  data.hottest = Math.max(1, ...data.lines.map((line) => line.cost ? data.cost(line.cost) : 0));

  const sections = [drawFindings, drawAccount, drawSteps, drawScopes, drawSource, drawOps, drawMemory, drawRest, drawQuality]
    .flatMap((each) => each(data)).filter(Boolean);
  document.title = "jitscope report";
  fill(document.body, {}, [
    html("h1", {}, `${time(data.duration_ns)} on ${data.host}`),
    faint(data.unix_ms ? new Date(data.unix_ms).toLocaleString() : "No date", data.commands.map((p) => ` · ${p.pid}: ${p.command}`)),
    data.redacted ? faint("The job's command-line arguments, strings and comments are left out. Exporting with --keep-text keeps them.")
                  : warn("This page was written with --keep-text, so it may hold the job's secrets."),
    html("nav", {}, sections.map((each) => html("a", {href: `#${each.id}`}, each.firstChild.textContent))),
    sections]);
}
