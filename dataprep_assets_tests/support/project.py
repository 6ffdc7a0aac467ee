"""A project folder that a test can fill, build and inspect."""

import json
import subprocess
import sys
import time
from collections import deque
from pathlib import Path

import yaml

from dataprep_assets.engine.plan.survey import Request, survey, tasks_of
from dataprep_assets.engine.run.events import BuildResult
from dataprep_assets.engine.run.update import update
from dataprep_assets.graph import project_graph
from dataprep_assets.project.load import load_project
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.texts import documents

DATAPREP = str(Path(sys.executable).with_name("dataprep"))
DAGSTER = str(Path(sys.executable).with_name("dagster"))


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def names(items):
    """Without the estimates and the tables of documents, which only follow other assets."""
    found = [item for item in items if item.step.kind.name not in ("token_estimate", "documents")]
    return sorted(" ".join(filter(None, [item.step.name, item.partition])) for item in found)


def wait_for(condition, seconds=120, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return result


class Project:
    def __init__(self, folder, tokenizer, pool):
        self.folder, self.tokenizer, self.pool = folder, tokenizer, pool
        self.raw, self.out = folder / "raw", folder / "out"
        self.dataset = self.out / "datasets" / "pretrain"
        self.texts = {}
        self.raw.mkdir(parents=True)
        tokenizer.save(str(folder / "tokenizer.json"))
        self.settings = {
            "tokenizer": "tokenizer.json",
            "corpora": {"web": {"files": "raw"}},
            "datasets": {
                "pretrain": {"sources": ["web"], "seq_len": 31, "sequences_per_shard": 20}
            },
        }
        self.configure()

    def configure(self, corpus=(), dataset=(), **top):
        self.settings["corpora"].get("web", {}).update(corpus)
        self.settings["datasets"]["pretrain"].update(dataset)
        self.settings.update(top)
        self.put("../dataprep.yaml", yaml.safe_dump(self.settings, sort_keys=False).encode())

    def put(self, name, data):
        """Atomically, so that a running sensor never sees half of it."""
        path = self.raw / name
        path.parent.mkdir(parents=True, exist_ok=True)
        staged = self.folder / "staged"
        staged.write_bytes(data)
        staged.replace(path)
        return path

    def write(self, name, texts):
        self.texts[name] = texts
        return self.put(name, jsonl({"text": text} for text in texts))

    def fill(self, files="ab", count=20):
        for seed, name in enumerate(files):
            self.write(f"{name}.jsonl", documents(count, seed))

    def delete(self, name):
        (self.raw / name).unlink()
        self.texts.pop(name, None)

    def graph(self):
        return project_graph(load_project(self.folder))

    def build(self, *names, pool=None, **request):
        """Without Dagster, in this process."""
        report, graph = BuildResult(), self.graph()
        deque(report.watch(update(graph, Request(names, **request), pool or self.pool)), 0)
        report.sort(graph)
        return report

    def survey(self):
        return tasks_of(survey(self.graph(), Request(), 60))

    def start(self, *arguments, program=DATAPREP, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([program, *arguments], cwd=self.folder, **pipes | options)

    def run(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=300)
        assert process.returncode == status, out + err
        assert "program" in options or "Traceback" not in err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def ids(self, text):
        end = self.tokenizer.token_to_id("<|endoftext|>")
        return [*self.tokenizer.encode(text).ids, end]

    def all_texts(self):
        return [text for name in sorted(self.texts) for text in self.texts[name] if text]

    def enlarge_vocabulary(self, extra):
        """With tokens that no text gives."""
        definition = json.loads(self.tokenizer.to_str())
        vocabulary = definition["model"]["vocab"]
        vocabulary |= {token["content"]: token["id"] for token in definition["added_tokens"]}
        vocabulary |= {f"unused{n}": len(vocabulary) + n for n in range(extra)}
        (self.folder / "tokenizer.json").write_text(json.dumps(definition))

    def add_corpus(self, name, texts):
        self.put(f"../{name}/a.jsonl", jsonl({"text": text} for text in texts))
        self.settings["corpora"][name] = {"files": name}
        self.configure()

    def add_dataset(self, name, **settings):
        self.settings["datasets"][name] = {"sources": ["web"], "seq_len": 31} | settings
        self.configure()
        return self.out / "datasets" / name

    def expected(self, encode=None):
        """By the reference tokenizer, from the files that `write` made."""
        length = self.settings["datasets"]["pretrain"]["seq_len"] + 1
        return shards.cut(map(encode or self.ids, self.all_texts()), length)

    def published(self):
        built = (self.dataset / "manifest.jsonl").exists()
        return sorted(shards.sequences(self.dataset)) if built else None

    def info(self):
        build = shards.shard_paths(self.dataset)[0].parent
        return json.loads((build / "dataset.json").read_text())
