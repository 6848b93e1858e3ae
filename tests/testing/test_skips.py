import http.server
import shutil
import ssl
import subprocess
import sys
import threading

import pytest

from sampan.testing import skips

HERE = {"linux": "linux", "darwin": "macos"}[sys.platform]
TESTS = """
import pytest
@pytest.mark.parametrize("n", [1, 2])
def test_a(n): pass
def test_ab(): pass
def test_b(): pass
def test_c(): pass
def test_d(): pass
"""
LIST = f"""# platform, device, test
{HERE} xpu test_x.py::test_a[1]  # drifts
*  *   test_a
windows * test_b
* gpu test_c

* xpu test_x.py::*_d
"""


def test_the_listed_tests_are_skipped(tmp_path, run_code):
    (tmp_path / "test_x.py").write_text(TESTS)
    (tmp_path / "list").write_text(LIST, "utf-8-sig", newline="\r\n")
    arguments = ["-v", "-p", "sampan.testing.skips", f"--skip-list={tmp_path}/list", str(tmp_path)]
    code = f"import pytest; raise SystemExit(pytest.main({arguments}))"
    shown = run_code(code, SAMPAN_VIRTUAL="xpu", COLUMNS="300").stdout
    assert "test_a[1] SKIPPED (drifts)" in shown and "test_a[2] SKIPPED (line 3 of" in shown
    assert "test_d SKIPPED" in shown and "3 passed, 3 skipped" in shown


@pytest.mark.parametrize("line", ["test_a", "linus cpu test_a"])
def test_a_broken_line_is_named(line):
    with pytest.raises(ValueError, match="line 2 must be PLATFORM DEVICE TEST"):
        skips._rules("list", f"\n{line}")


class Lists(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/list" else 302)
        self.send_header("Location", f"http://127.0.0.1:{self.server.server_port}/list")
        self.send_header("Content-Length", str(len(LIST)))
        self.end_headers()
        self.wfile.write(LIST.encode())


@pytest.fixture
def address(tmp_path, monkeypatch):
    """A loopback server, whose certificate is signed by itself."""
    if not shutil.which("openssl"):
        pytest.skip("openssl makes the certificate")
    command = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1
        -keyout key -out certificate -subj /CN=test -addext subjectAltName=IP:127.0.0.1"""
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Lists) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_address_must_be_verified_all_the_way(address, tmp_path, monkeypatch):
    with pytest.raises(OSError, match="CERTIFICATE_VERIFY_FAILED"):
        skips._read(f"{address}/list", tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate"))
    assert skips._read(f"{address}/list", tmp_path) == LIST
    with pytest.raises(ValueError, match=r"redirects to http://.*not https"):
        skips._read(f"{address}/moved", tmp_path)
    with pytest.raises(ValueError, match="must start with https"):
        skips._read(address.replace("https", "http"), tmp_path)
