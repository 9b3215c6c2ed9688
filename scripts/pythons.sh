# What the scripts that test on other Pythons share. They source it from the root.
home=$PWD/build/versions
uv() { UV_NATIVE_TLS=1 UV_COMPILE_BYTECODE=1 build/venv/bin/uv --quiet "$@"; }

find_python() {
    if command -v micromamba > /dev/null; then
        [[ -x $home/python$1/bin/python ]] ||
            micromamba create -q -y -p "$home/python$1" -c conda-forge "python=$1" >&2
        echo "$home/python$1/bin/python"
    else
        echo "$1"
    fi
}
