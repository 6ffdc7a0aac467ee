"""Scores of sequence classifiers, against transformers' own pipeline."""

import pytest
import torch
import transformers

from dataprep_assets import tables
from dataprep_assets.errors import SettingsError
from dataprep_assets.score.model_files import download_classifier
from dataprep_assets_tests.support.cleaning import built, prose

pytestmark = pytest.mark.slow

TEXTS = [
    *(prose(n, 1 + n % 5) for n in range(40)),
    prose(50, 400),
    " " * 9000 + "The end.",
    "\u200b",
]
SIZES = {"vocab_size": 1000, "initializer_range": 0.5, "max_position_embeddings": 64}
LAYERS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
BERT = {**SIZES, **LAYERS, "intermediate_size": 32, "pad_token_id": 0}


def save(project, config, kind=transformers.AutoModelForSequenceClassification):
    torch.manual_seed(0)
    config.vocab_size = project.tokenizer.get_vocab_size()
    kind.from_config(config).save_pretrained(folder := project.folder / "model")
    pad = {"pad_token": project.tokenizer.id_to_token(0)} if config.pad_token_id == 0 else {}
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=project.tokenizer, model_max_length=64, **pad
    ).save_pretrained(folder)
    return str(folder)


def configure(project, texts, **scorer):
    project.write("a.jsonl", texts)
    project.configure(
        (), {"where": "percentile(edu) >= 0.5", "seq_len": 3}, scorers={"edu": scorer}
    )


def require_the_pipelines_scores(project, model, label, texts):
    built(project)
    classify = transformers.pipeline("text-classification", model, top_k=None, truncation=True)
    expected = [{own["label"]: own["score"] for own in row}[label] for row in classify(texts)]
    assert max(expected) - min(expected) > 0.05
    assert list(tables.documents(project.folder, "web")["edu"]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("config", "label"),
    [
        # FineWeb-Edu's classifier is of the first kind.
        (transformers.BertConfig(num_labels=1, problem_type="regression", **BERT), None),
        (transformers.BertConfig(num_labels=3, **BERT), "LABEL_2"),
        (transformers.BertConfig(problem_type="multi_label_classification", **BERT), "LABEL_0"),
        *(
            (
                transformers.AutoConfig.for_model(kind, **BERT | {"max_position_embeddings": 66}),
                "LABEL_1",
            )
            for kind in ("camembert", "electra", "roberta", "xlm-roberta")
        ),
        (transformers.GPT2Config(**SIZES, **LAYERS), "LABEL_1"),
    ],
)
def test_a_folder(project, config, label):
    folder = save(project, config)
    configure(project, TEXTS, model="model", label=label)
    require_the_pipelines_scores(project, folder, label or "LABEL_0", TEXTS)


def test_a_model_on_the_hub(project):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    try:
        download_classifier(name)
    except SettingsError:
        pytest.skip("the hub does not give the model")
    texts = ["A wonderful film.", "A dreadful, boring film.", prose(1, 80)]
    configure(project, texts, model=name, label="POSITIVE")
    require_the_pipelines_scores(project, name, "POSITIVE", texts)


def test_a_model_without_a_trained_head_a_chosen_label_or_a_tokenizer_is_refused(project):
    configure(project, TEXTS, model="model")
    save(project, transformers.BertConfig(**BERT), transformers.AutoModel)
    assert "it is no trained classifier" in project.build().failed[0].reason
    save(project, transformers.BertConfig(**BERT))
    assert "Set label to one of LABEL_0, LABEL_1" in project.build().failed[0].reason
    for file in (project.folder / "model").glob("tokenizer*"):
        file.unlink()
    assert "its tokenizer's files are missing" in project.build().failed[0].reason


def test_a_long_text_fits_robertas_positions_though_the_tokenizer_allows_more(project):
    save(
        project, transformers.RobertaConfig(num_labels=1, **BERT | {"max_position_embeddings": 40})
    )
    configure(project, TEXTS, model="model")
    built(project)
    assert tables.documents(project.folder, "web")["edu"].notna().all()
