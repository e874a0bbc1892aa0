"""The `STAGES` table declares the artifacts that each stage really uses."""

from rulegen.pipeline import STAGES
from rulegen.workspace import Run, Workspace, artifacts
from tests.sample_catalogue import FAST_OPTIONS, WOOL, make_unlabelled_products, write_jsonl

CREATION_OUTPUTS = {
    artifacts.HISTORY,
    artifacts.EXPORTED,
    artifacts.PREDICTED_LINKS,
    artifacts.LINK_VERDICTS,
    artifacts.ANSWERED_LINKS,
}


def test_each_input_is_written_before_its_stage():
    available_names = set(CREATION_OUTPUTS)
    for name, stage in STAGES.items():
        assert set(stage.inputs) <= available_names, name
        available_names.update(stage.outputs, stage.auxiliary_outputs)


def test_stages_access_only_declared_artifacts(
    trained_cli, sample_catalogue_path, tmp_path, monkeypatch
):
    trained_cli("approve", *trained_cli.get_rule_ids(WOOL))
    new_path = write_jsonl(tmp_path / "new.jsonl", make_unlabelled_products(range(1000, 1040)))
    trained_cli("apply", new_path, "--output", tmp_path / "links.csv")
    trained_cli("run", sample_catalogue_path, *FAST_OPTIONS, "--run-id=second", "--create-only")
    second_run = Workspace(trained_cli.workspace).open_run("second")
    accessed_names = set()

    def record_access(method):
        def call_method(run, name):
            if run.id == "second" and not name.startswith("."):
                accessed_names.add(name)
            return method(run, name)

        return call_method

    monkeypatch.setattr(Run, "get_path", record_access(Run.get_path))
    monkeypatch.setattr(Run, "load", record_access(Run.load))
    for name, stage in STAGES.items():
        accessed_names.clear()
        stage.import_function()(second_run)
        declared_names = {*stage.inputs, *stage.outputs, *stage.auxiliary_outputs}
        assert set(stage.outputs) <= accessed_names, name
        assert accessed_names - {artifacts.MANIFEST} <= declared_names, name
