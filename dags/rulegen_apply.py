"""Applies the approved rules to new products, and writes the links for the shop to import.

It runs after each publishing, when the asset `rulegen_new_products` is updated, and by hand.
Each run writes a CSV file of new links and one of stale links to remove, then updates the asset
`rulegen_links`. If RULEGEN_LINKS_FORMAT names a shop's format, it writes that import file instead.
"""

from datetime import timedelta

from airflow.sdk import (
    DAG,
    AssetOrTimeSchedule,
    AssetTriggeredTimetable,
    CronTriggerTimetable,
    Param,
    conf,
)
from rulegen_tasks import DEFAULT_ARGS, LINKS, NEW_PRODUCTS, RULES, RulegenOperator, get_setting

LINKS_DIRECTORY = get_setting("LINKS", f"{get_setting('WORKSPACE').rstrip('/')}/links").rstrip("/")
# Not inside LINKS_DIRECTORY, whose newest file an importer reads as links to add.
REMOVALS_DIRECTORY = get_setting(
    "REMOVALS", f"{get_setting('WORKSPACE').rstrip('/')}/removals"
).rstrip("/")
FILE_NAME = "{{ dag_run.run_after.strftime('%Y%m%d-%H%M%S-%f') }}.csv"
LINKS_FORMAT = get_setting("LINKS_FORMAT", "csv")
SHOP_FORMATS = ("shopify-csv", "woocommerce", "magento", "matrixify")

if LINKS_FORMAT in SHOP_FORMATS:
    command, fields_path = "export", get_setting("FIELDS")
    options = [
        LINKS_FORMAT,
        # Matrixify detects the sheet from the word "products" in the name.
        f"--output={LINKS_DIRECTORY}/products-{FILE_NAME}",
        f"--reports={REMOVALS_DIRECTORY}",
        f"--fields={fields_path}" if fields_path else "",
        "--remove-stale" if get_setting("REMOVE_STALE") == "1" else "",
    ]
elif LINKS_FORMAT in ("csv", "details"):
    command = "apply"
    options = [
        f"--output={LINKS_DIRECTORY}/{FILE_NAME}",
        f"--removals={REMOVALS_DIRECTORY}/{FILE_NAME}",
        "--details" if LINKS_FORMAT == "details" else "",
    ]
else:
    raise ValueError(
        f"RULEGEN_LINKS_FORMAT is {LINKS_FORMAT!r}. Choose from csv, details, "
        f"{', '.join(SHOP_FORMATS)}."
    )

schedule = AssetTriggeredTimetable(RULES | NEW_PRODUCTS, batch_asset_events=True)
if cron := get_setting("APPLY_SCHEDULE"):
    schedule = AssetOrTimeSchedule(
        timetable=CronTriggerTimetable(cron, timezone=conf.get("core", "default_timezone")),
        assets=RULES | NEW_PRODUCTS,
        batch_asset_events=True,
    )

with DAG(
    "rulegen_apply",
    description="Apply the approved rules to new products",
    doc_md=__doc__,
    schedule=schedule,
    catchup=False,
    max_active_runs=1,
    default_args=DEFAULT_ARGS,
    params={
        "catalogue": Param(
            get_setting("NEW_PRODUCTS", get_setting("CATALOGUE")),
            type="string",
            description="An absolute path or a URL.",
        ),
    },
    tags=["rulegen"],
) as dag:
    RulegenOperator(
        task_id="apply",
        command=[command],
        job=command,
        arguments=[*options, "--", "{{ params.catalogue }}"],
        execution_timeout=timedelta(hours=2),
        outlets=[LINKS],
    )
