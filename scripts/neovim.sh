#!/bin/sh
# Makes sure that the tests have Neovim 0.12 or later: the one on PATH, or else conda-forge's in .venv/neovim.
set -eu
folder=$(cd "$(dirname "$0")/.." && pwd)/.venv/neovim

is_recent() {
    "$1" --clean --headless -i NONE -c 'if has("nvim-0.12") | quit | else | cquit | endif' </dev/null >/dev/null 2>&1
}

if is_recent nvim || is_recent "$folder/bin/nvim"; then
    exit 0
fi
if ! command -v micromamba >/dev/null 2>&1; then
    echo "The editor tests need Neovim 0.12 or later. Put it on PATH, or install micromamba and run this again." >&2
    exit 2
fi
echo "Installing Neovim from conda-forge into $folder." >&2
micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge 'nvim>=0.12'
is_recent "$folder/bin/nvim"
