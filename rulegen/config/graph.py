"""Settings for the knowledge graph reasoners and their suggestions."""

from pydantic import Field

from rulegen.config.section import SettingsSection


class ChainSettings(SettingsSection):
    """The `[graph.chains]` table: the relation chain learner."""

    max_length: int = Field(4, ge=1, le=20)
    """The maximum number of relations in a chain."""
    max_chains: int = Field(200, ge=1, le=5000)
    """The maximum number of chains kept for one relation."""
    steps: int = Field(100, ge=1)
    """Policy gradient steps for one relation, after the same number of pretraining steps."""
    score_weight: float = Field(0.4, ge=0)
    """The weight, in the reward, of reviewers' (score - 3)^3."""


class SuggestionSettings(SettingsSection):
    """The `[graph.suggestions]` table: scene suggestions from a catalogue's graph."""

    min_score: float = Field(0.5, ge=0, le=1)
    """The minimum probability that a suggestion is correct."""
    max_products: int = Field(20_000, ge=100)
    """The maximum number of labelled products in a catalogue's graph, and of products to suggest
    scenes for."""
    effort: float = Field(0.2, gt=0, le=1)
    """The fraction of `embedding_steps` and `agent_steps` used for a catalogue's graph."""


class GraphSettings(SettingsSection):
    """The `[graph]` table: the embeddings and the multi-hop agent."""

    dimensions: int = Field(96, ge=16, le=1024, multiple_of=8)
    """The dimension of the ConvE and TransE embeddings."""
    embedding_steps: int = Field(2400, ge=1)
    """The maximum number of training steps for the embeddings. A small graph takes fewer."""
    embedding_dropout: float = Field(0.2, ge=0, lt=1)
    """ConvE's dropout rate."""
    agent_steps: int = Field(1200, ge=1)
    """The maximum number of training steps for the agent. A small graph takes fewer."""
    hidden_size: int = Field(64, ge=8, le=1024, multiple_of=8)
    """The width of the agent's Transformer."""
    learning_rate: float = Field(0.004, gt=0)
    """The agent's initial learning rate."""
    hops: int = Field(3, ge=1, le=6)
    """The maximum number of edges in a path."""
    max_edges: int = Field(256, ge=1, le=4096)
    """The maximum size of the agent's action space at one entity."""
    beam: int = Field(128, ge=1, le=2048)
    """The beam width: the number of paths that the search keeps after each hop."""
    steered_rollouts: int = Field(6, ge=0, le=64)
    """Rollouts per query that take only edges from which the answer is still reachable."""
    free_rollouts: int = Field(2, ge=1, le=64)
    """Unconstrained rollouts per query, which earn the reward."""
    epsilon: float = Field(0.1, ge=0, le=1)
    """The probability that a free rollout takes a random edge."""
    greedy: bool = False
    """When it takes no random edge, a free rollout takes the most probable edge instead of sampling
    from the policy."""
    reward_shaping: bool = True
    """An incorrect answer earns a cosine similarity as its reward, instead of 0."""
    hints: bool = True
    """The policy also receives ConvE's query vector, and structural features of each edge."""
    blind_share: float = Field(0.5, ge=0, le=1)
    """The fraction of training queries for which entity embeddings are masked."""
    sum_paths: bool = True
    """An answer's score is the sum over its paths, instead of the maximum."""
    chains: ChainSettings = ChainSettings()
    suggestions: SuggestionSettings = SuggestionSettings()
