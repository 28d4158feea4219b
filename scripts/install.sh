#!/bin/sh
# Installs the locked dependencies, after checking for a Node that can run them.
set -eu

version=$(node --version 2>/dev/null) || version=none
major=${version#v}
if [ "$version" = none ] || [ "${major%%.*}" -lt 20 ] || ! command -v npm >/dev/null; then
  echo "error: pg2delta needs Node 20 or later, with npm; found Node: $version" >&2
  echo "  Install it from your package manager or nodejs.org, and run again." >&2
  exit 2
fi

echo "Installing dependencies" >&2
# No dependency needs its install script, and some would start a C++ compiler.
npm ci --include=dev --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error >&2
