"""Bayesian logistic regression with a group effect, sampled by NumPyro's NUTS."""

import time

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

from corpus import truth

ROWS, COLUMNS, GROUPS = 20_000, 24, 10


def model(features, groups, labels):
    weights = numpyro.sample("weights", dist.Normal().expand([COLUMNS]))
    effects = numpyro.sample("effects", dist.Normal().expand([GROUPS]))
    logits = features @ weights + effects[groups]  # @logits
    numpyro.sample("labels", dist.Bernoulli(logits=logits), obs=labels)


class TimedNUTS(NUTS):
    """The progress bar asks for this text after each sample."""

    marks = []

    def get_diagnostics_str(self, state):
        text = super().get_diagnostics_str(state)
        self.marks.append(time.monotonic_ns())
        return text


def job(cache, seconds):
    hits = truth.use_cache(cache)
    random = np.random.default_rng(0)
    data = (
        random.normal(size=(ROWS, COLUMNS)).astype("float32"),
        random.integers(GROUPS, size=ROWS),
        random.integers(2, size=ROWS),
    )
    kernel, key = TimedNUTS(model), jax.random.key(0)
    mcmc = MCMC(kernel, num_warmup=100, num_samples=int(150 * float(seconds)))
    mcmc.warmup(key, *data)
    mcmc.run(key, *data)
    yield {"cache_hits": len(hits)}
    kernel.marks.clear()
    mcmc.run(key, *data)
    yield truth.summarise(kernel.marks) | {"launches": {"jit__body_fn": mcmc.num_samples}}
