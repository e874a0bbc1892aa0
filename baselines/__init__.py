"""Benchmark harnesses. They are not part of the installed package.

| Command | Measures |
| --- | --- |
| `python -m baselines run` | Rule quality, against other rule learners (`suite`, `peers`) |
| `python -m baselines speed` | Wall-clock time and memory |
| `python -m baselines.quality` | The claims of the docs, through the whole pipeline |
| `python -m baselines.graphs` | The path reasoners, and link suggestions |
| `python -m baselines.recommenders` | The recommender, against SASRec |
| `python -m baselines.review_latency` | The response times of the review app |
| `python -m baselines.closed_loop` | Link provenance over consecutive runs |
"""
