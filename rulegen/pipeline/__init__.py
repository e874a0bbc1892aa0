"""Creates runs, executes their stages and manages them. `stages.STAGES` shows the whole flow."""

from rulegen.pipeline.creation import create_run
from rulegen.pipeline.runner import execute_stage, open_run, run_pipeline
from rulegen.pipeline.stages import STAGES

__all__ = ["STAGES", "create_run", "execute_stage", "open_run", "run_pipeline"]
