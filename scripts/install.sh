#!/bin/sh
# Installs the locked dependencies, after checking for a Node that can run them.
set -eu

version=$(node --version 2>/dev/null) || version=none
case $version in none | v?.* | v1?.* | v20.?.* | v20.1[0-4].* | v21.* | v22.[01].*) too_old=true ;; *) too_old=false ;; esac
if $too_old || ! command -v npm >/dev/null; then
  echo "error: pg2delta needs Node 20.15 or later (not 21 to 22.1), with npm; found Node: $version" >&2
  echo "  Install it from your package manager or nodejs.org, and run again." >&2
  exit 2
fi

echo "Installing dependencies" >&2
# No dependency needs its install script, and some would start a C++ compiler.
npm ci --include=dev --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error >&2
