"""Reading FineWeb-2's thresholds from a folder and from a server."""

import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dataprep_assets.clean.languages import published
from dataprep_assets.errors import DataprepError
from dataprep_assets_tests.support.languages import thresholds


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        self.server.requests += 1

    def list_directory(self, path):
        return super().list_directory(path) if self.server.lists else self.send_error(404)


@contextmanager
def serving(folder, lists=True):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.lists, server.requests = lists, 0
        server.url = f"http://127.0.0.1:{server.server_port}/configs"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def configs(tmp_path, monkeypatch):
    monkeypatch.setattr(published, "cache_folder", lambda: tmp_path)
    (folder := tmp_path / "configs").mkdir()
    for name in ("deu_Latn", "fra_Latn"):
        (folder / f"{name}.yml").write_bytes(thresholds())
    return folder


def read(source, *codes, **options):
    return published.read_published("thresholds", str(source), codes, ".", **options)


def longest_word(languages):
    return languages["deu_Latn"].limits["gopher_quality"]["max_mean_word_length"]


def test_fineweb_2s_keys_become_our_thresholds(real_data):
    german = read(real_data / "fineweb-2" / "configs", "de")["deu_Latn"]
    assert german.limits["gopher_quality"] == {
        "min_mean_word_length": None,
        "max_mean_word_length": 15,
        "min_alpha_word_ratio": 0.774,
    }
    assert german.limits["language"] == {"min_score": 0.821}
    assert "für" in german.stop_words
    assert len(read(real_data / "fineweb-2" / "configs", "any")) == 16


@pytest.mark.parametrize(("lists", "codes"), [(True, ["any"]), (False, ["en", "de", "fr", "es"])])
def test_a_server_is_read_anew_and_then_not_needed(configs, lists, codes):
    with serving(configs.parent, lists) as server:
        assert list(read(server.url, *codes)) == ["deu_Latn", "fra_Latn"]
        (configs / "deu_Latn.yml").write_bytes(thresholds(max_avg_word_length=9))
        assert longest_word(read(server.url, *codes, max_age=600)) == 15
        assert longest_word(read(server.url, *codes)) == 9
    assert longest_word(offline := read(server.url, "de")) == 9
    assert list(offline) == ["deu_Latn"]


def test_the_pinned_commit_is_downloaded_once(configs, monkeypatch):
    with serving(configs.parent, lists=False) as server:
        monkeypatch.setattr(published, "DEFAULT_THRESHOLDS", server.url)
        first, requests = read(server.url, "de"), server.requests
        assert read(server.url, "de") == first and server.requests == requests
        with pytest.raises(DataprepError, match=r"spa_Latn\.yml is not found"):
            read(server.url, "es")
    with pytest.raises(DataprepError, match="copy the folder `configs`"):
        read(server.url, "fr")


def test_a_bad_download_is_not_kept(configs, monkeypatch):
    (configs / "deu_Latn.yml").write_bytes(b"<html>Please log in</html>")
    with serving(configs.parent) as server:
        monkeypatch.setattr(published, "DEFAULT_THRESHOLDS", server.url)
        with pytest.raises(DataprepError, match="it has no keys"):
            read(server.url, "de")
        (configs / "deu_Latn.yml").write_bytes(thresholds())
        assert longest_word(read(server.url, "de")) == 15


def test_a_wrong_folder_does_not_leave_every_language_unfiltered(configs):
    with serving(configs.parent) as server:
        for source in (configs.parent, configs / "gone", f"{server.url}/gone"):
            with pytest.raises(DataprepError, match=r"has no file such as deu_Latn\.yml"):
                read(source, "de")
    assert read(configs, "es") == {}


def test_a_file_as_users_save_it(configs):
    text = thresholds().decode().replace("- der", "- no").replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        (configs / "deu_Latn.yml").write_bytes(text.encode(encoding))
        assert read(configs, "de")["deu_Latn"].stop_words == ("no", "die", "das", "den")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "it has no keys"),
        (b"a: [", "while parsing"),
        (thresholds(new_line_ratio="0,15"), "new_line_ratio: input should be a valid number"),
        (thresholds().replace(b"stopwords", b"stop_words"), "stopwords: field required"),
    ],
)
def test_a_bad_file_is_named(configs, content, problem):
    (configs / "deu_Latn.yml").write_bytes(content)
    with pytest.raises(DataprepError, match=rf"deu_Latn\.yml is no file .*{problem}"):
        read(configs, "de")
