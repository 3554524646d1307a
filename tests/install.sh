#!/usr/bin/env bash
# Installs the committed tree as a user would, with no extras: from a wheel and from a git URL, with
# pip, pipx and uv tool. Each install must run the demo and serve the web page.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
uv=$checkout/.venv/bin/uv
python=$(realpath "$checkout/.venv/bin/python")
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH NUMBA_CACHE_DIR
export UV_LINK_MODE=copy # the environments' modes must not reach uv's cache

# Each installs $1 under the directory $2, with the command at $2/bin/loadveil.
install_with_pip() {
  "$python" -m venv "$2"
  "$2/bin/pip" install --quiet "$1"
}

install_with_pipx() {
  PIPX_HOME=$2 PIPX_BIN_DIR=$2/bin PIPX_MAN_DIR=$2/man \
    pipx-env/bin/pipx install --quiet --python "$python" "$1"
}

install_with_uv() {
  UV_TOOL_DIR=$2/tools UV_TOOL_BIN_DIR=$2/bin "$uv" tool install --quiet --python "$python" "$1"
}

# Runs the demo and the page from the directory $1, which it makes read-only.
check_install() {
  local command=(env "XDG_CACHE_HOME=$1-cache" "$1/bin/loadveil")
  chmod -R a-w "$1"
  if [ "$(id -u)" = 0 ]; then # root ignores modes
    command=(setpriv --bounding-set=-dac_override -- "${command[@]}")
  fi
  "${command[@]}" demo -o "$1-demo" >/dev/null
  grep -q "plotly.js v" "$1-demo/report.html"
  test -n "$(find "$1" -path '*/loadveil/py.typed')"
  test -n "$(find "$1" -path '*/loadveil_plotly/LICENSE.txt')"
  "$python" - "${command[@]}" app --no-browser <<'PYTHON'
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

opener = build_opener(ProxyHandler({}))
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True) as server:
    try:
        url = server.stdout.readline().split()[-1]
        assert b"Loadveil" in opener.open(url, timeout=120).read()
        assert b"plotly.js v" in opener.open(f"{url}static/plotly.js", timeout=120).read()
    finally:
        server.terminate()
PYTHON
}

git clone --quiet "$checkout" clone
"$uv" build --quiet clone --out-dir dist # builds the wheel from the source distribution
"$uv" venv --quiet --python "$python" pipx-env
"$uv" pip install --quiet --python pipx-env pipx

for installer in pip pipx uv; do
  for source in "$scratch"/dist/*.whl "git+file://$scratch/clone"; do
    directory=$(mktemp -d "$scratch/$installer-XXXX")
    "install_with_$installer" "$source" "$directory"
    check_install "$directory"
    echo "$installer ran the demo and the page from $source"
    chmod -R u+w "$directory"
    rm -rf "$directory"
  done
done
