"""The classify stage."""

from rulegen.mining.classifier import train_classifier
from rulegen.workspace import Run, artifacts


def train_run_classifier(run: Run) -> None:
    """Train the fastText classifier that predicts scenes from pairs, on the sample of `run`."""
    sample = run.load(artifacts.SAMPLE)
    classifier, metrics = train_classifier(sample, run.settings)
    run.save(artifacts.CLASSIFIER, classifier)
    run.save(artifacts.CLASSIFIER_QUALITY, metrics)
