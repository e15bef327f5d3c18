#!/bin/sh
# Stands in for a tool on PATH, so that a runner is reached even from a Makefile or a package script.
tool=${0##*/}
probe=${0%/bin/*}
outside=":$PATH:"
outside="${outside%%:"$probe"/bin:*}:${outside#*:"$probe"/bin:}"
outside=${outside#:}
outside=${outside%:}
case ":$PATH:" in *":$probe/bin:"*) ;; *) outside=$PATH ;; esac
real=$(PATH=$outside command -v "$tool") || { echo "sh: $tool: command not found" >&2; exit 127; }
# A version manager's own shim may search PATH again, and must not come back here.
case $real in */shims/* | */tmp/smolforge-*) PATH=$outside ;; esac

# The tests must see the environment that they would see without smolforge.
hide_probes() {
    PATH=$outside
    PYTHONPATH=${PYTHONPATH#"$probe/site"} && PYTHONPATH=${PYTHONPATH#:}
    NODE_OPTIONS=${NODE_OPTIONS#"--require=$probe/preload.cjs"}
    PYTEST_ADDOPTS=${PYTEST_ADDOPTS#"--junitxml=$probe/out/pytest.xml"}
    unset SMOLFORGE_PROBE
}

cargo_test() {
    log=$probe/out/$(ls "$probe/out" | wc -l | tr -d ' ').$$.cargo
    keep_going=--no-fail-fast format=--message-format=json-render-diagnostics
    [ -e "$probe/fail-fast" ] && keep_going=
    for word; do
        case $word in --no-fail-fast) keep_going= ;; --message-format*) format= ;; esac
    done
    # Quiet output has no test names, and verbose output does not name the targets.
    part=cargo
    for word; do
        shift
        case $part:$word in
            cargo:test | cargo:t) part=test; set -- "$@" test $keep_going $format ;;
            harness:-q | harness:--quiet) ;;
            harness:*) set -- "$@" "$word" ;;
            test:--) part=harness; set -- "$@" -- ;;
            cargo:--quiet | test:--quiet | cargo:--verbose | test:--verbose) ;;
            cargo:-[qrv]* | test:-[qrv]*) # short options may be joined, as in -vv or -rvp NAME
                word=${word#-}
                joined=${word%%[!qrv]*}
                word=${word#"$joined"}
                case $joined in *r*) word=r$word ;; esac
                [ -z "$word" ] || set -- "$@" "-$word"
                ;;
            *) set -- "$@" "$word" ;;
        esac
    done
    hide_probes
    pwd -P >"$log"
    # A file and not a pipe, which a server left behind by a test would hold open.
    CARGO_TERM_COLOR=never CARGO_TERM_QUIET=false CARGO_TERM_VERBOSE=false "$real" "$@" >>"$log" 2>&1
    status=$?
    if [ -n "$format" ]; then sed '1d; /^{"reason":/d' "$log"; else sed 1d "$log"; fi
    exit $status
}

go_test() {
    log=$probe/out/$(ls "$probe/out" | wc -l | tr -d ' ').$$.go
    shift
    if [ "$1" = -C ]; then cd "$2" || exit; shift 2; fi
    style=short
    for word; do
        case $word in -json | --json | -json=true) style=json ;; -v) [ $style = json ] || style=long ;; esac
    done
    [ -e "$probe/fail-fast" ] && set -- -failfast "$@"
    [ -s "$probe/go-run" ] && set -- "-run=$(cat "$probe/go-run")" "$@"
    hide_probes
    pwd -P >"$log"
    "$real" test -json -count=1 "$@" >>"$log" 2>&1
    status=$?
    awk -v style=$style '
        NR == 1 { next }
        style == "json" || !/^[{]"/ { print; next }
        match($0, /"Output":"([^"\\]|\\.)*"/) {
            text = substr($0, RSTART + 10, RLENGTH - 11)
            if (style == "short" && text ~ /^ *(=== |--- PASS|PASS\\n)/) next
            gsub(/\\\\/, "\001", text); gsub(/\\n/, "\n", text); gsub(/\\t/, "\t", text); gsub(/\\"/, "\"", text)
            gsub(/\\u003c/, "<", text); gsub(/\\u003e/, ">", text); gsub(/\\u0026/, "\\&", text)
            gsub(/\001/, "\\", text)
            printf "%s", text
        }' "$log"
    exit $status
}

case $tool in
    cargo)
        for word; do
            case $word in test | t) cargo_test "$@" ;; [+-]*) ;; *) break ;; esac
        done
        ;;
    go)
        if [ "$1" = -C ] && [ "$3" = test ]; then cd "$2" || exit; shift 2; fi
        [ "$1" = test ] && go_test "$@"
        ;;
    # Scripts often set these variables outright, which drops the probe.
    node)
        case $NODE_OPTIONS in
            *"$probe"*) ;;
            *) export NODE_OPTIONS="--require=$probe/preload.cjs $NODE_OPTIONS" ;;
        esac
        ;;
    *)
        case $PYTHONPATH in
            "$probe"/*) ;;
            *) export PYTHONPATH="$probe/site${PYTHONPATH:+:$PYTHONPATH}" ;;
        esac
        ;;
esac
exec "$real" "$@"
