from transformers import AutoModelForCausalLM, AutoTokenizer

from dataprep_assets_tests.support.guides import follow

MODEL = "distilbert/distilgpt2"


def test_the_fine_tuning_guide_changes_a_base_model_twice_and_lets_it_stop(tmp_path, hub):
    hub(MODEL)
    folder = follow("fine-tuning.md", tmp_path)
    models = [
        AutoModelForCausalLM.from_pretrained(name)
        for name in (MODEL, folder / "tuned", folder / "preferred")
    ]
    base, tuned, preferred = (model.transformer.wpe.weight for model in models)
    assert 0 < (tuned - base).abs().max() < 0.01
    assert 0 < (preferred - tuned).abs().max() < 0.01
    stop = AutoTokenizer.from_pretrained(folder / "preferred").convert_tokens_to_ids("<|im_end|>")
    assert stop in models[2].generation_config.eos_token_id
