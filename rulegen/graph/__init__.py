"""Path reasoning over a knowledge graph: DRL-MHR (`multihop`) and HAI (`chains`)."""
