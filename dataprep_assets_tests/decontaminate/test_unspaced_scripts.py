"""Scripts that are written without spaces. The sentences are model-written."""

import pytest

from dataprep_assets.decontaminate.item_runs import EvaluationItem
from dataprep_assets.decontaminate.ngram_index import NgramIndex
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import jsonl

QUESTIONS = {
    "Chinese": "下列关于光合作用的叙述中、哪一项正确地说明了叶绿体在光反应阶段所起的主要作用呢。",
    "Japanese": "つぎのぶんしょうをよんで、さくしゃがいちばんいいたかったことをひとつえらびなさい",
    "Thai": "ข้อใดต่อไปนี้อธิบายหน้าที่ของคลอโรฟิลล์ในการสังเคราะห์ด้วยแสง",
    "Lao": "ນະຄອນຫຼວງຂອງປະເທດລາວມີຊື່ວ່າຫຍັງແລະຕັ້ງຢູ່ແຄມແມ່ນ້ຳໃດ",
    "Khmer": "តើរាជធានីនៃប្រទេសកម្ពុជាមានឈ្មោះអ្វីហើយស្ថិតនៅឯណា",
    "Myanmar": "မြန်မာနိုင်ငံ၏မြို့တော်သည်မည်သည့်မြို့ဖြစ်သနည်း",
    "Tibetan": "བོད་ཀྱི་རྒྱལ་ས་གང་ཡིན་པ་དང་དེ་ནི་གཙང་པོ་གང་གི་འགྲམ་དུ་ཡོད",
}
CHINESE = QUESTIONS["Chinese"]
ENGLISH = "Which of these rivers is the longest one in all of Europe?"


def index_of(*items):
    return NgramIndex.of([EvaluationItem("e", n, "text", text) for n, text in enumerate(items)])


@pytest.mark.parametrize("script", QUESTIONS)
def test_a_question_of_40_characters_is_found_wherever_it_starts(script):
    question = QUESTIONS[script][:40]
    copies = [question[5 : 5 + n] + question + question[:n] for n in range(4)]
    assert sorted(index_of(question).matches(copies)) == [0, 1, 2, 3]


@pytest.mark.parametrize("script", QUESTIONS)
def test_a_shared_phrase_is_no_match(script):
    question = QUESTIONS[script]
    assert index_of(question).matches([question[:18], question[-18:]]) == {}


@pytest.mark.parametrize(("first", "letters"), [("一", 22), ("ぁ", 44), ("ꦄ", 52)])
def test_13_words_are_as_many_letters_as_the_docs_say(first, letters):
    item = "".join(chr(ord(first) + n * n // 7 % 40) for n in range(100))
    texts = [item[9 : 9 + letters - 1], item[9 : 9 + letters]]
    assert list(index_of(item).matches(texts)) == [1]


def test_spaces_and_punctuation_do_not_hide_a_copy():
    copies = [" ".join(CHINESE), CHINESE.replace("、", ""), "\u200b".join(CHINESE)]
    assert sorted(index_of(CHINESE).matches(copies)) == [0, 1, 2]


def test_a_match_is_shown_as_it_is_written():
    assert index_of(CHINESE).matches([CHINESE])[0].words == CHINESE.replace("、", "")[:22]


def test_an_item_of_a_few_letters_is_too_short():
    assert index_of(CHINESE, "不正确").too_short == 1


def test_english_is_judged_alike_beside_chinese_items():
    texts = [ENGLISH, ENGLISH[6:], f"X{ENGLISH}", f"Café. {ENGLISH}"]
    assert sorted(index_of(ENGLISH, CHINESE).matches(texts)) == [0, 3]


def configure(project, *items):
    project.write("a.jsonl", [CHINESE, "今天天气很好。"])
    project.put("../e.jsonl", jsonl({"text": text} for text in items))
    project.configure(dataset={"decontaminate": "e.jsonl", "format": "documents"})


def kept(project):
    return [record["text"] for record in shards.records(project.dataset)]
