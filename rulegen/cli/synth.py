"""`rulegen synth`: a synthetic catalogue with planted rules."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from rulegen.console import print_status
from rulegen.errors import SettingsError


def generate_catalogue(
    products: Annotated[int, typer.Option(min=1, help="How many products to make.")],
    output: Annotated[Path, typer.Option(help="A .jsonl, .jsonl.gz or .parquet file.")],
    language: Annotated[Literal["en", "zh"], typer.Option(help="English or Chinese.")] = "en",
    seed: Annotated[int, typer.Option(help="Picks the shop and its products.")] = 0,
    batch: Annotated[
        int, typer.Option(help="Another number gives fresh products of the same shop.")
    ] = 0,
    scenes: Annotated[int, typer.Option(help="How many scenes, up to 1,000.")] = 15,
    pairs: Annotated[int, typer.Option(help="Mean pairs a product, from 20 to 200.")] = 38,
    noise: Annotated[
        float, typer.Option(help="Fraction of true links moved to a wrong product, up to 0.5.")
    ] = 0.1,
    unlabelled: Annotated[
        float, typer.Option(help="Fraction of products whose links are hidden.")
    ] = 0.1,
    tail: Annotated[int, typer.Option(help="Values of the long-tailed property.")] = 500,
    rules: Annotated[
        Path | None, typer.Option(help="Also write the planted rules to this JSON file.")
    ] = None,
    # Unused. Every command accepts --workspace, so that scripts can always pass it.
    workspace: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Make a synthetic catalogue with planted rules."""
    from rulegen.catalogue.synthetic import Shop, write_catalogue, write_planted_rules

    if rules and rules.resolve() == output.resolve():
        raise SettingsError("--rules and --output name the same file. Give each its own.")
    shop = Shop(language, seed, scenes, pairs, noise, unlabelled, tail)
    write_catalogue(shop, output, products, batch)
    if rules:
        write_planted_rules(shop, rules)
    print_status(
        f"Wrote {products:,} synthetic products to {output}. "
        f"Their links come from {len(shop.rules):,} planted rules for {scenes:,} scenes."
    )
