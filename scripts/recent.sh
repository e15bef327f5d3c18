#!/bin/sh
# Some tests need a newer Neovim and git than most systems have. This puts conda-forge's into .venv/recent.
set -eu
folder=$(cd "$(dirname "$0")/.." && pwd)/.venv/recent
PATH=$folder/bin:$PATH

are_recent() {
    nvim --clean --headless -i NONE -c 'if has("nvim-0.12") | quit | else | cquit | endif' </dev/null >/dev/null 2>&1 &&
        git --version | awk '{ split($3, v, "."); exit !(v[1] * 1000 + v[2] >= 2054) }'
}

if are_recent; then
    exit 0
fi
if ! command -v micromamba >/dev/null 2>&1; then
    echo "Some tests need Neovim 0.12 and git 2.54. Put them on PATH, or install micromamba and run this again." >&2
    exit 2
fi
echo "Installing Neovim and git from conda-forge into $folder." >&2
micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge 'nvim>=0.12' 'git>=2.54'
hash -r
are_recent
