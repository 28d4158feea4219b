"""Runs `pg2delta sync` for each pipeline, and updates that pipeline's Asset when its data changed.

| Variable | Holds |
|---|---|
| `pg2delta_pipelines` | JSON: `{"conselhos": {"config": "/srv/conselhos/pg2delta.yaml", "years": {"table": "atos", "column": "ano"}}}`. `years` is optional, and lets a pipeline be backfilled. `"parts": 8` spreads its first loads over eight tasks. |
| `pg2delta_schedule` | A cron expression; `@hourly` if unset. |
| `pg2delta_command` | How to start pg2delta, if it is not on the workers' PATH. |

To backfill, trigger the DAG with `ano_inicio`, `ano_fim` or both.
"""

import json
import shlex
import subprocess
from datetime import datetime, timedelta, timezone

from airflow.exceptions import AirflowException, AirflowFailException
from airflow.sdk import Asset, AssetAlias, Param, Variable, dag, get_current_context, task

LAKE = AssetAlias("pg2delta")
WORTH_A_RETRY = 1


def year(description: str) -> Param:
    return Param(None, type=["null", "integer"], minimum=1000, maximum=9999, description=description)


def backfill_flags(pipeline: dict, params: dict) -> list[str]:
    first, last = params["ano_inicio"], params["ano_fim"]
    if "years" not in pipeline or not (first or last):
        return []
    first, last = int(first or 1000), int(last or 9999)
    if first > last:
        raise AirflowFailException(f"ano_inicio ({first}) is after ano_fim ({last})")
    column = pipeline["years"]["column"].replace('"', '""')
    return ["--full", "--table", pipeline["years"]["table"], "--where", f'"{column}" between {first} and {last}']


def run_pg2delta(verb: str, pipeline: dict, *flags: str) -> dict:
    program = shlex.split(Variable.get("pg2delta_command", default="pg2delta"))
    command = [*program, verb, "--json", "--config", pipeline["config"], *flags]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    print(done.stdout)
    if done.returncode == 0:
        return json.loads(done.stdout)
    # Exit codes 2 and 3 need a person. A run that was killed is as safe to repeat as one that failed.
    retry = done.returncode == WORTH_A_RETRY or done.returncode < 0
    raise (AirflowException if retry else AirflowFailException)(f"pg2delta exited with {done.returncode}")


@dag(
    schedule=Variable.get("pg2delta_schedule", default="@hourly"),
    start_date=datetime(2025, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    max_active_runs=1,
    default_args={"owner": "dados", "retries": 3, "retry_delay": timedelta(minutes=2)},
    tags=["postgres", "conselhos", "delta", "pg2delta"],
    params={"ano_inicio": year("The first year to compare again."), "ano_fim": year("The last one.")},
    doc_md=__doc__,
)
def postgres_conselhos_sincronizar():
    @task
    def list_pipelines() -> list[dict]:
        pipelines = Variable.get("pg2delta_pipelines", deserialize_json=True)
        return [{**settings, "name": name} for name, settings in pipelines.items()]

    @task
    def cut_first_loads(pipelines: list[dict]) -> list[dict]:
        """One item for each part. On most runs no first load is pending, and there is none."""
        parts = []
        for pipeline in (each for each in pipelines if "parts" in each):
            report = run_pg2delta("stage", pipeline, "--parts", str(pipeline["parts"]))
            if any(table["staged"] < table["ranges"] for table in report["tables"]):
                parts += [{**pipeline, "part": part} for part in range(pipeline["parts"])]
        return parts

    @task(map_index_template="{{ part_name }}")
    def write_part(part: dict) -> None:
        get_current_context()["part_name"] = f"{part['name']} {part['part']}"
        run_pg2delta("stage", part, "--part", str(part["part"]))

    # A sync writes whatever the parts left, so it runs however they ended.
    @task(outlets=[LAKE], trigger_rule="all_done", map_index_template="{{ pipeline_name }}")
    def sync(pipeline: dict) -> None:
        context = get_current_context()
        name = context["pipeline_name"] = pipeline["name"]
        report = run_pg2delta("sync", pipeline, *backfill_flags(pipeline, context["params"]))

        # Versions rather than row counts: an attempt that failed may have committed what its retry finds done.
        memory = f"pg2delta_versions_{name}"
        announced = Variable.get(memory, default={}, deserialize_json=True)
        versions = {table["name"]: table["version"] for table in report["tables"]}
        changed = {table: version for table, version in versions.items() if version != announced.get(table)}
        if changed:
            context["outlet_events"][LAKE].add(Asset(f"pg2delta_{name}"), extra={"versions": changed})
            Variable.set(memory, json.dumps(versions))

    pipelines = list_pipelines()
    write_part.expand(part=cut_first_loads(pipelines)) >> sync.expand(pipeline=pipelines)


postgres_conselhos_sincronizar()
