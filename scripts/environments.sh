# shellcheck shell=bash
# The Python environments of the linters and of the comparison with PyTorch. Source this file.
# They live outside the clone, so that clones share them; removing one is always safe.

# shellcheck disable=SC2034  # The scripts that source this file read it.
cache=${XDG_CACHE_HOME:-$HOME/.cache}

# pip_environment FOLDER PYTHON REQUIREMENT...
# Makes FOLDER a virtual environment that adds the requirements to what PYTHON has, unless it is one already.
pip_environment() {
  local folder=$1 python=$2
  shift 2
  [[ -x $folder/bin/python && -f $folder/requirements && $(<"$folder/requirements") == "$*" ]] && return
  echo "Installing with pip into $folder: $*" >&2
  "$python" -m venv --clear --system-site-packages "$folder"
  "$folder/bin/python" -m pip install --quiet --no-compile "$@"
  echo "$*" >"$folder/requirements"
}

# conda_environment FOLDER REQUIREMENT...
# Makes FOLDER an environment of conda-forge's packages, unless it has each of them already.
conda_environment() {
  local folder=$1 requirement complete=true tool
  shift
  for requirement; do
    compgen -G "$folder/conda-meta/${requirement%%[<=>]*}-[0-9]*.json" >/dev/null || complete=false
  done
  $complete && return
  for tool in micromamba mamba conda; do
    command -v "$tool" >/dev/null || continue
    echo "Installing with $tool from conda-forge into $folder: $*" >&2
    "$tool" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@"
    return
  done
  echo "This needs micromamba, mamba or conda on PATH, to install from conda-forge: $*" >&2
  echo "Miniforge provides mamba and conda, and micromamba is a single file. Neither needs root." >&2
  return 1
}
