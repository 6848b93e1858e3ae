import hashlib
import http.server
import io
import os
import tarfile
import zipfile
from pathlib import Path

import pytest

import sampan as paddle
from sampan.utils import download


def test_a_file_is_fetched_once_and_again_if_damaged(server, tmp_path):
    (tmp_path / "w.bin").write_bytes(b"weights")
    url, md5 = server + "w.bin?version=2", hashlib.md5(b"weights").hexdigest()
    path = Path(download.get_weights_path_from_url(url, md5))
    assert path == tmp_path / "home/weights/w.bin"
    path.write_bytes(b"damaged")
    assert Path(download.get_weights_path_from_url(url, md5)).read_bytes() == b"weights"
    (tmp_path / "w.bin").unlink()
    assert download.get_weights_path_from_url(url, md5) == str(path)


def test_a_download_that_breaks_off_is_tried_again_and_never_kept(server, tmp_path, monkeypatch):
    (tmp_path / "w.bin").write_bytes(b"weights")
    lengths = iter([2, 2, 2, 2, 7])
    monkeypatch.setattr(download, "_PAUSE", 0)
    monkeypatch.setattr(
        http.server.SimpleHTTPRequestHandler,
        "copyfile",
        lambda self, source, target: target.write(source.read(next(lengths))),
    )
    with pytest.raises(RuntimeError, match="sent 2 of 7 bytes"):
        download.get_weights_path_from_url(server + "w.bin")
    assert not os.listdir(tmp_path / "home/weights")
    assert Path(download.get_weights_path_from_url(server + "w.bin")).read_bytes() == b"weights"


def pack(path, names):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name in names:
                archive.writestr(name, "text")
        return
    with tarfile.open(path, "w:gz") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = 4
            archive.addfile(member, io.BytesIO(b"text"))


@pytest.mark.parametrize("suffix", [".zip", ".tgz"])
@pytest.mark.parametrize(
    ("names", "returned", "inside"),
    [(["a"], "a", "a"), (["top/a", "top/b"], "top", "top/a"), (["a", "b"], "set", "set/a")],
)
def test_archives_are_unpacked_and_mended(server, tmp_path, suffix, names, returned, inside):
    pack(tmp_path / f"set{suffix}", names)
    root = tmp_path / "root"
    for _ in range(2):
        assert download.get_path_from_url(f"{server}set{suffix}", root) == str(root / returned)
        assert (root / inside).read_text() == "text"
        (root / inside).write_text("te")


@pytest.mark.parametrize("suffix", [".zip", ".tgz"])
def test_an_archive_stays_in_its_folder(server, tmp_path, suffix):
    pack(tmp_path / f"set{suffix}", ["../stray"])
    with pytest.raises(ValueError, match="outside its folder"):
        download.get_path_from_url(f"{server}set{suffix}", tmp_path / "root")
    assert not (tmp_path / "stray").exists()


def test_a_local_hub(tmp_path):
    source = 'from sampan import nn\ndef wide(n=1):\n    "Wide."\n    return nn.Linear(2, n)\n'
    (tmp_path / "hubconf.py").write_text(source)
    assert paddle.hub.list(tmp_path, "local") == ["wide"]
    assert paddle.hub.help(tmp_path, "wide", "local") == "Wide."
    assert paddle.hub.load(tmp_path, "wide", "local", n=5).weight.shape == [2, 5]
    with pytest.raises(RuntimeError, match="only wide"):
        paddle.hub.load(tmp_path, "deep", "local")
    with pytest.raises(NotImplementedError, match="github"):
        paddle.hub.list("someone/something")
    (tmp_path / "hubconf.py").write_text("dependencies = ['no_such_package']")
    with pytest.raises(RuntimeError, match="no_such_package"):
        paddle.hub.list(tmp_path, "local")


def test_a_checkpoint_by_address(server, tmp_path):
    paddle.save({"w": paddle.ones([2])}, str(tmp_path / "w"))
    right = f"w-{hashlib.sha256((tmp_path / 'w').read_bytes()).hexdigest()[:8]}.pdparams"
    load = paddle.hub.load_state_dict_from_url
    assert load(server + "w", check_hash=True, file_name=right)["w"].tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="SHA-256"):
        load(server + "w", check_hash=True, file_name="w-00000000.pdparams")
    assert os.listdir(tmp_path / "home/weights") == [right]
