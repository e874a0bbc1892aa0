"""The label queue: yes/no questions about a product and a scene, and the effect of answers.

`service` is the entry point. The package imports nothing, since `apply` uses only `corrections`.
"""
