"""DRL-MHR: a reinforcement-learning agent that answers queries by multi-hop paths."""
