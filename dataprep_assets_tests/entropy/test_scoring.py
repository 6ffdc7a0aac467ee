"""Against the original script's results for a small checkpoint, and against transformers."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

from dataprep_assets.entropy.checkpoint import load_checkpoint
from dataprep_assets.entropy.checkpoint_files import find_checkpoint
from dataprep_assets.entropy.patches import PatchRule
from dataprep_assets.entropy.scoring import Scorer, cpu_has_bfloat16
from dataprep_assets.errors import DataprepError, SettingsError

GOLDEN = Path(__file__).parent.parent / "golden" / "entropy"
RECORDS = [json.loads(line) for line in (GOLDEN / "docs.jsonl").read_bytes().splitlines()]
TEXTS = [record.get("text", record.get("content")).encode() for record in RECORDS]
EXPECTED = pa.ipc.open_file(GOLDEN / "expected.arrow").read_all()


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Scores as a worker does. Several threads are far slower while other tests use the cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def scorer(folder, device="cpu", precision="auto"):
    checkpoint = load_checkpoint(find_checkpoint(str(folder), "."))
    return Scorer.on(torch.device(device), checkpoint.shape, checkpoint.weights, precision)


def entropies(scorer, texts):
    flat = np.concatenate(list(scorer.batches(texts)))
    return np.split(flat, np.cumsum([len(text) + 2 for text in texts])[:-1])


@pytest.mark.parametrize(
    ("layout", "batch"), [("checkpoint", 1), ("checkpoint", 10**6), ("hub", 700)]
)
def test_entropies_match_however_documents_are_batched(layout, batch):
    scored = entropies(replace(scorer(GOLDEN / layout), batch_tokens=batch), TEXTS)
    for ours, theirs in zip(scored, EXPECTED["entropies"].to_pylist(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 if len(theirs) <= 513 else 2e-3)


def test_bfloat16_is_refused_on_a_processor_without_it(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    with pytest.raises(DataprepError, match="This processor cannot score this model in bfloat16"):
        scorer(GOLDEN / "hub", precision="bfloat16")


@pytest.mark.skipif(not cpu_has_bfloat16(), reason="needs a processor with bfloat16")
def test_bfloat16_on_a_cpu_is_close():
    scored = np.concatenate(entropies(scorer(GOLDEN / "hub", precision="bfloat16"), TEXTS))
    errors = abs(scored - np.concatenate(EXPECTED["entropies"].to_pylist()))
    assert 1e-4 < errors.mean() < 4e-3
    assert errors.max() < 0.15


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_bfloat16_on_a_gpu_is_close():
    scored = np.concatenate(entropies(scorer(GOLDEN / "hub", "cuda"), TEXTS))
    assert abs(scored - np.concatenate(EXPECTED["entropies"].to_pylist())).mean() < 0.02


@pytest.mark.parametrize("kv_heads", [4, 2])
@pytest.mark.slow
def test_transformers_patcher_weights_give_its_entropies(tmp_path, kv_heads):
    from safetensors.torch import save_file
    from transformers.models.blt.configuration_blt import BltPatcherConfig
    from transformers.models.blt.modeling_blt import BltPatcher

    torch.manual_seed(0)
    sizes = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "intermediate_size": 48,
    }
    config = BltPatcherConfig(**sizes, num_key_value_heads=kv_heads, initializer_range=0.3)
    patcher = BltPatcher(config).eval()
    weights = {f"model.patcher.{name}": weight for name, weight in patcher.state_dict().items()}
    save_file(weights | {"lm_head.weight": torch.zeros(1)}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"patcher_config": config.to_dict()}))
    for text, ours in zip(TEXTS[:9], entropies(scorer(tmp_path), TEXTS[:9]), strict=True):
        theirs = patcher(torch.tensor([[1, *(byte + 4 for byte in text), 2]]))[0][0]
        np.testing.assert_allclose(ours, theirs.detach(), rtol=0, atol=2e-3)


class Runs:
    def __reduce__(self):
        return (print, ("ran",))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda model: model.pop("layers.1.attention.wq.weight"),
            "layers.1.attention.wq.weight is missing",
        ),
        (
            lambda model: model.update({"norm.weight": torch.ones(3)}),
            r"norm.weight is \[3\], not \[64\]",
        ),
        (lambda model: model.update({"layers.2.ffn_norm.weight": torch.ones(64)}), "is unexpected"),
        (lambda model: model.update(extra=Runs()), "holds more than weights"),
    ],
)
def test_a_faulty_checkpoint_is_refused_by_name(tmp_path, capsys, change, message):
    state = torch.load(GOLDEN / "checkpoint" / "consolidated.pth")
    change(state["model"])
    (tmp_path / "consolidated").mkdir()
    torch.save(state, tmp_path / "consolidated" / "consolidated.pth")
    shutil.copy(GOLDEN / "checkpoint" / "params.json", tmp_path)
    with pytest.raises(SettingsError, match=message):
        scorer(tmp_path)
    assert "ran" not in capsys.readouterr().out


@pytest.mark.parametrize("piece", [37, 1 << 20])
def test_patch_rules(piece, monkeypatch):
    monkeypatch.setattr("dataprep_assets.entropy.patches._PIECE", piece)
    cases = list(map(json.loads, (GOLDEN / "patch_cases.jsonl").read_text().splitlines()))
    for column, settings in json.loads(EXPECTED.schema.metadata[b"patch_settings"]).items():
        cases += [
            row | {"settings": settings, "patch_lengths": row[column]}
            for row in EXPECTED.to_pylist()
        ]
    for case in cases:
        lengths = PatchRule(**case["settings"]).lengths(np.array(case["entropies"], np.float16))
        assert lengths.tolist() == case["patch_lengths"], case["settings"]


def test_a_sample_is_marked_where_its_patches_start():
    """Entry i is about byte i, so high entries 2 and 3 start patches at "é", and within it."""
    stored = np.array([9, 0, 9, 9, 0, 9, 0, 0], np.float16)
    assert PatchRule(1).marked("abécd".encode(), stored) == "ab\u2502éc\u2502d"


@pytest.mark.slow
def test_scoring_imports_without_dagster():
    script = "import sys; sys.modules['dagster'] = None; import dataprep_assets.entropy.scoring"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
