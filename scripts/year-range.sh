#!/bin/sh
# Prints the SQL condition for ANO_INICIO and ANO_FIM. Either may be left out; with neither, prints nothing.
set -eu

fail() {
  printf 'error: %s\n  For example: make lake ANO_INICIO=2003 ANO_FIM=2005\n' "$1" >&2
  exit 2
}

[ -n "${ANO_INICIO:-}${ANO_FIM:-}" ] || exit 0
first=${ANO_INICIO:-1000}
last=${ANO_FIM:-9999}
for year in "$first" "$last"; do
  case $year in
    [123456789][0123456789][0123456789][0123456789]) ;;
    *) fail "ANO_INICIO and ANO_FIM are years of four digits, not \"$year\"" ;;
  esac
done
[ "$first" -le "$last" ] || fail "ANO_INICIO ($first) is after ANO_FIM ($last)"
echo "ano between $first and $last"
