#!/usr/bin/env bash
# Runs the example DAG with `airflow dags test`, against a throw-away Postgres and two lakes, one of them in MinIO.
# All three come from conda-forge, once, into a cache folder.
set -euo pipefail
cd "$(dirname "$0")/../.."

DAG=postgres_conselhos_sincronizar
# Airflow 3.1 does not start under SQLAlchemy 2.1.
PACKAGES=(python=3.12 apache-airflow=3.1 "sqlalchemy<2.1" postgresql minio-server)

# Postgres never runs as root, so it could not reach programs under /root.
if ((EUID == 0)); then cache=/var/cache; else cache=${XDG_CACHE_HOME:-$HOME/.cache}; fi
prefix=${PG2DELTA_AIRFLOW_CACHE:-$cache/pg2delta-airflow}/env

if [[ ! -f $prefix/.packages || $(<"$prefix/.packages") != "${PACKAGES[*]}" ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "error: micromamba is missing. Put it on PATH; it installs Airflow from conda-forge." >&2
    exit 2
  fi
  echo "Installing ${PACKAGES[*]} into $prefix"
  rm -rf "$prefix"
  (umask 022 && micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "${PACKAGES[@]}")
  echo "${PACKAGES[*]}" >"$prefix/.packages"
fi

# Nothing here may reach the user's own Airflow, database or bucket.
for name in $(compgen -e); do
  case $name in AIRFLOW* | PG* | AWS* | MINIO*) unset "$name" ;; esac
done
work=$(mktemp -d /tmp/pg2delta-airflow.XXXXXX)
if ((EUID == 0)); then chown nobody "$work"; fi

as_server() {
  if ((EUID == 0)); then (cd "$work" && runuser -u nobody -- "$@"); else "$@"; fi
}

clean_up() {
  if [[ -n ${minio:-} ]]; then kill "$minio" && wait "$minio" || true; fi
  as_server "$prefix/bin/pg_ctl" -D "$work/db" -m immediate stop >/dev/null 2>&1 || true
  rm -rf "$work"
}
trap clean_up EXIT

export PATH=$prefix/bin:$PATH PGHOST=$work PGUSER=postgres PGDATABASE=postgres XDG_STATE_HOME=$work/state
as_server "$prefix/bin/initdb" -D "$work/db" -U postgres -A trust -E UTF8 --locale=C -N >/dev/null
LC_ALL=C as_server "$prefix/bin/pg_ctl" -D "$work/db" -l "$work/postgres.log" -w \
  -o "-c listen_addresses= -k $work -c wal_level=logical -c fsync=off" start >/dev/null
psql -qc "create table ato (id int primary key, ano int, texto text);
          insert into ato select g, 2000 + g % 10, 'synthetic' from generate_series(1, 100) as g;
          create table orgao (id int primary key)"

address=127.0.0.1:$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
AWS_SECRET_ACCESS_KEY=$(python -c 'import secrets; print(secrets.token_hex(12))')
export AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID=pg2delta AWS_REGION=us-east-1 AWS_ENDPOINT_URL=http://$address
export AWS_EC2_METADATA_DISABLED=true AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
# MinIO takes a folder that it finds in its own for a bucket.
mkdir -p "$work/minio/lakes"
HOME=$work MINIO_ROOT_USER=$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$AWS_SECRET_ACCESS_KEY MINIO_BROWSER=off MINIO_UPDATE=off \
  minio server --quiet --address "$address" "$work/minio" >"$work/minio.log" 2>&1 &
minio=$!

echo "{lake: s3://lakes/conselhos, s3: {endpoint: $AWS_ENDPOINT_URL},
       tables: {atos: {table: ato, partition_by: ano, file_size: 1kB}}}" >"$work/conselhos.yaml"
echo "{lake: cadastro, tables: {orgaos: {table: orgao}}}" >"$work/cadastro.yaml"

export AIRFLOW_HOME=$work/airflow AIRFLOW__CORE__DAGS_FOLDER=$PWD/examples/airflow AIRFLOW__CORE__LOAD_EXAMPLES=false
export PYTHONDONTWRITEBYTECODE=1 AIRFLOW_VAR_PG2DELTA_SCHEDULE="15 3 * * *"
AIRFLOW_VAR_PG2DELTA_COMMAND=$(printf '%q %q' "$(command -v node)" "$PWD/dist/pg2delta.cjs")
export AIRFLOW_VAR_PG2DELTA_COMMAND
export AIRFLOW_VAR_PG2DELTA_PIPELINES="{
  \"conselhos\": {\"config\": \"$work/conselhos.yaml\", \"parts\": 3, \"years\": {\"table\": \"atos\", \"column\": \"ano\"}},
  \"cadastro\": {\"config\": \"$work/cadastro.yaml\"}}"

fail() {
  tail -n 60 "$work/airflow.log" >&2
  echo "error: $1" >&2
  exit 1
}

# expect WHAT VALUE SQL: Airflow's own database must answer VALUE.
expect() {
  local found
  found=$(python -c 'import sqlite3, sys; print(*(row[0] for row in sqlite3.connect(sys.argv[1]).execute(sys.argv[2])))' \
    "$AIRFLOW_HOME/airflow.db" "$3")
  [[ $found == "$2" ]] || fail "$1: expected \"$2\", found \"$found\""
  echo "ok: $1"
}

run_dag() {
  airflow dags test "$DAG" "$@" >"$work/airflow.log" 2>&1
}

EVENTS="select name || '=' || count(*) from asset_event join asset on asset.id = asset_id group by name order by name"
PARTS="select state from task_instance
       where task_id = 'write_part' and run_id = (select run_id from dag_run order by id desc limit 1) order by map_index"

airflow db migrate >"$work/airflow.log" 2>&1 || fail "Airflow did not start"

run_dag || fail "the first run failed"
expect "the schedule comes from its Variable" "15 3 * * *" "select timetable_summary from dag"
expect "a task writes each part of the first load" "success success success" "$PARTS"
[[ $(grep -c '"written": 1,' "$work/airflow.log") == 3 ]] || fail "the parts did not write a range each"
grep -A1 '"fetched": 0,' "$work/airflow.log" | grep -q '"inserted": 100,' || fail "the sync read what the parts had staged"
node dist/pg2delta.cjs verify --quiet --config "$work/conselhos.yaml" || fail "the lake in MinIO differs from the database"
expect "the first load updates each pipeline's Asset" "pg2delta_cadastro=1 pg2delta_conselhos=1" "$EVENTS"

psql -qc "update ato set texto = 'revised' where id = 1"
run_dag || fail "the second run failed"
expect "with no first load pending, no part runs" "skipped" "$PARTS"
expect "a change updates only its own pipeline's Asset" "pg2delta_cadastro=1 pg2delta_conselhos=2" "$EVENTS"

run_dag --conf '{"ano_inicio": 2003, "ano_fim": 2005}' || fail "the backfill failed"
grep -q '"fetched": 30,' "$work/airflow.log" || fail "the backfill did not read the 30 rows of its years"
expect "a backfill that finds nothing updates no Asset" "pg2delta_cadastro=1 pg2delta_conselhos=2" "$EVENTS"

psql -qc "drop table orgao"
if run_dag; then fail "a run with a missing table passed"; fi
expect "a set-up error fails its own task, with no retry" "success/1 failed/1" \
  "select state || '/' || try_number from task_instance
   where task_id = 'sync' and run_id = (select run_id from dag_run order by id desc limit 1) order by map_index"
