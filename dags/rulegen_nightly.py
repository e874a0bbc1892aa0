"""Learns rules from the catalogue, and publishes them for review.

It runs every night, when the asset `rulegen_catalogue` is updated, and by hand. Until `publish`
succeeds, the published rules are unchanged.

- **`validate` failed:** its log names the data check. Fix the export and trigger a new run.
- **`publish` reports a large loss in the catalogue:** if that is intended, trigger a new run with
  *accept_changes*.
- **`monitor` failed:** the run is published, but a rule has decayed or live precision has fallen.
  Its log says which. Retire the rule, or approve it again to keep it.
- **Anything else failed:** remove the cause and clear the task. Finished stages are kept.
"""

from datetime import timedelta
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, AssetOrTimeSchedule, CronTriggerTimetable, Param, chain, conf
from rulegen_tasks import CATALOGUE, DEFAULT_ARGS, RULES, RulegenOperator, get_setting

RUN_ID_OPTION = "--run-id={{ run_id }}"
ACCEPT_CHANGES_OPTION = "{{ '--accept-changes' if params.accept_changes else '' }}"
LONG_TIMEOUT = timedelta(hours=2)


def build_stage_task(name: str, *arguments: str, **options: Any) -> RulegenOperator:
    return RulegenOperator(
        task_id=name, command=["stage", name], arguments=[RUN_ID_OPTION, *arguments], **options
    )


with DAG(
    "rulegen_nightly",
    description="Learn rules from the catalogue and publish them for review",
    doc_md=__doc__,
    schedule=AssetOrTimeSchedule(
        timetable=CronTriggerTimetable(
            get_setting("SCHEDULE", "0 2 * * *"), timezone=conf.get("core", "default_timezone")
        ),
        assets=CATALOGUE,
        batch_asset_events=True,
    ),
    catchup=False,
    max_active_runs=1,
    default_args=DEFAULT_ARGS,
    params={
        "catalogue": Param(
            get_setting("CATALOGUE"), type="string", description="An absolute path or a URL."
        ),
        "accept_changes": Param(
            False, type="boolean", description="Publish despite a large loss in the catalogue."
        ),
    },
    tags=["rulegen"],
) as dag:
    # The same files would fail the same checks again.
    validate = build_stage_task("validate", retry_user_errors=False)
    report = build_stage_task("report")
    chain(
        RulegenOperator(
            task_id="create",
            command=["run"],
            arguments=[RUN_ID_OPTION, "--create-only", "--", "{{ params.catalogue }}"],
        ),
        build_stage_task("prepare", job="prepare", execution_timeout=LONG_TIMEOUT),
        validate,
        build_stage_task("classify", execution_timeout=LONG_TIMEOUT),
        build_stage_task("mine", execution_timeout=LONG_TIMEOUT),
        build_stage_task("measure", job="measure", execution_timeout=LONG_TIMEOUT),
        build_stage_task("select", execution_timeout=LONG_TIMEOUT),
        build_stage_task("publish", ACCEPT_CHANGES_OPTION, outlets=[RULES]),
        report,
    )
    report >> RulegenOperator(
        task_id="monitor", command=["monitor"], arguments=["--check"], retries=0
    )
    if keep_count := get_setting("KEEP_RUNS"):
        report >> RulegenOperator(
            task_id="prune", command=["runs", "prune"], arguments=[f"--keep={keep_count}"]
        )
    if get_setting("LOAD_PRODUCTS", "0") != "0":
        report >> RulegenOperator(
            task_id="load_products", command=["runs", "load-products"], arguments=[]
        )
    if get_setting("SUGGEST", "0") != "0":
        report >> RulegenOperator(
            task_id="suggest",
            command=["graph", "suggest"],
            arguments=["--top=0"],
            execution_timeout=LONG_TIMEOUT,
        )
    if (seconds := get_setting("BENCHMARK_SECONDS", "60")) != "0":
        chain(
            validate,
            RulegenOperator(
                task_id="benchmark",
                command=["benchmark"],
                arguments=[RUN_ID_OPTION, f"--seconds={seconds}"],
                retries=0,
                execution_timeout=timedelta(hours=1),
            ),
            # A run takes its state from its last tasks. This one keeps the benchmark's out of it.
            EmptyOperator(task_id="benchmark_ended", trigger_rule="all_done"),
        )
