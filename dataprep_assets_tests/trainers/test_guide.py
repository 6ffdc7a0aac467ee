from transformers import AutoModelForCausalLM

from dataprep_assets_tests.support.guides import follow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_the_fine_tuning_guide_ends_with_a_changed_model(tmp_path, hub):
    hub(MODEL)
    folder = follow("fine-tuning.md", tmp_path)
    tuned, original = (
        AutoModelForCausalLM.from_pretrained(name, dtype="float32").lm_head.weight
        for name in (folder / "tuned", MODEL)
    )
    assert 0 < (tuned - original).abs().max() < 0.01
