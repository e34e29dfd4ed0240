#!/usr/bin/env bash
# Runs Windows Python under Wine, in a copy of the working tree: wine.sh -m pytest tests/cli
#
# The first call sets Wine up in $WINE_DIR, which takes about 4 GB. It needs an x86-64 Linux with
# git, micromamba and Wine. docs/windows.md names Debian's packages.
set -euo pipefail

for program in git micromamba wine; do
    if ! command -v $program > /dev/null; then
        echo "Error: $program is not installed; see docs/windows.md" >&2
        exit 2
    fi
done

repository=$(realpath "$(dirname "$0")/../..")
folder=$(realpath -m "${WINE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/a3c/wine}")
drive=$folder/prefix/drive_c
python='C:\venv\Scripts\python.exe'

export WINEPREFIX=$folder/prefix WINEDEBUG=-all
# No .NET, browser or debugger window; and Microsoft's C runtime, since Wine's lacks parts of it.
export WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe=;ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b'
# No mount manager. Every stat() would be a round trip to it, and take a third of Python's start.
WINEDLLOVERRIDES+=';mountmgr.sys='
export KMP_AFFINITY=disabled # torch's OpenMP would ask for a processor map that Wine lacks
unset DISPLAY WAYLAND_DISPLAY PYTHONPATH PYTHONHOME PYTHONDONTWRITEBYTECODE TMPDIR

# Under Wine, Python cannot start with a Linux file as its output, so it gets a pipe.
exec < /dev/null > >(cat) 2>&1

mkdir -p "$folder"
trap 'wineserver --kill 2> /dev/null || true' EXIT # ends the programs of this prefix alone

if [ ! -e "$folder/has-python" ]; then
    wineboot --init
    wine winecfg -v win10
    rm -rf "$drive/python" "$drive/venv" "$folder/installed"
    micromamba create --quiet --yes --root-prefix "$folder/mamba" --prefix "$drive/python" \
        --platform win-64 --override-channels --channel conda-forge python=3.11
    # micromamba lays pip out as for Linux, and to Windows that "lib" is Python's own "Lib".
    rm -rf "${drive:?}/python/lib" "${drive:?}/python/bin"
    wine 'C:\python\python.exe' -m venv 'C:\venv'
    touch "$folder/has-python"
fi

# pip's own variables may name files of this machine, so it starts on the drive that holds them.
cd "$repository"
wanted=$(cat requirements.txt tests/requirements.txt)
if [ "$wanted" != "$(cat "$folder/installed" 2> /dev/null)" ]; then
    wine "$python" -m pip install --no-compile --no-cache-dir -r tests/requirements.txt
    echo "$wanted" > "$folder/installed"
fi

# The copy lies on C:, from where Linux's /proc and /sys cannot be seen.
mkdir -p "$drive/a3c"
find "$drive/a3c" -type f ! -name '*.pyc' -delete
git ls-files -z --cached --others --exclude-standard |
    tar --create --null --files-from - --ignore-failed-read | tar --extract --directory "$drive/a3c"
cd "$drive/a3c"
wine "$python" "$@"
