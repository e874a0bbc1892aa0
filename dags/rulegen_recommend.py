"""Trains the recommender on the event log, and refreshes the view `next_products`.

It exists only where `RULEGEN_EVENTS` is set. It runs every night, when the asset `rulegen_events`
is updated, and by hand. A retry of `train` resumes from its last checkpoint, and analysts see the
earlier rows until `refresh` has written all the new ones.
"""

from datetime import timedelta

from airflow.sdk import DAG, Asset, AssetOrTimeSchedule, CronTriggerTimetable, Param, conf
from rulegen_tasks import DEFAULT_ARGS, RulegenOperator, get_setting

if get_setting("EVENTS"):
    with DAG(
        "rulegen_recommend",
        description="Train the recommender and refresh every customer's next products",
        doc_md=__doc__,
        schedule=AssetOrTimeSchedule(
            timetable=CronTriggerTimetable(
                get_setting("RECOMMEND_SCHEDULE", "0 4 * * *"),
                timezone=conf.get("core", "default_timezone"),
            ),
            assets=Asset("rulegen_events"),
            batch_asset_events=True,
        ),
        catchup=False,
        max_active_runs=1,
        default_args=DEFAULT_ARGS | {"execution_timeout": timedelta(hours=4)},
        params={
            "events": Param(
                get_setting("EVENTS"), type="string", description="An absolute path or a URL."
            )
        },
        tags=["rulegen"],
    ) as dag:
        catalogue_option = get_setting("CATALOGUE") and f"--catalogue={get_setting('CATALOGUE')}"
        RulegenOperator(
            task_id="train",
            command=["recommend", "train"],
            arguments=[catalogue_option, "--", "{{ params.events }}"],
        ) >> RulegenOperator(task_id="refresh", command=["recommend", "next"], arguments=["--all"])
