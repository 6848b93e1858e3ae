"""Training from text files of slots."""

import io
import os

import numpy as np
import pytest

import sampan as paddle
from sampan import static
from sampan.distributed import InMemoryDataset, QueueDataset, fleet


@pytest.fixture
def train(run, tmp_path, capsys):
    """train(dataset, text, **settings) gives the printed lines, without their times."""
    ids, x = static.data("ids", [None, 1], "int64", lod_level=1), static.data("x", [None, 2])
    total = static.create_global_var([1], 0, "float32", True, name="total")
    paddle.assign(total + x.sum(), total)
    static.Executor().run(static.default_startup_program())

    def train(dataset, text, prepare=lambda: None, period=1, **settings):
        path = tmp_path / "a file; $(exit 3)"
        path.write_text(text)
        dataset.init(use_var=[ids, x], batch_size=2, **settings)
        dataset.set_filelist([str(path)])
        prepare()
        shown = {"fetch_list": [ids, total], "fetch_info": ["ids", "sum"], "print_period": period}
        static.Executor().train_from_dataset(dataset=dataset, **shown)
        return [line.split(", ", 1)[1] for line in capsys.readouterr().out.splitlines()]

    return train


def test_a_generators_lines_go_through_a_pipe_into_batches(train, monkeypatch, capsys):
    class Reader(fleet.MultiSlotDataGenerator):
        def generate_sample(self, line):
            return lambda: [[("ids", [int(line)]), ("x", [0.5, 1])], None]

    monkeypatch.setattr("sys.stdin", io.StringIO(f"7\n8\n{2**64 - 1}\n"))
    Reader().run_from_stdin()
    text = capsys.readouterr().out.replace(" ", ",")
    assert train(QueueDataset(), text, pipe_command="tr , ' '") == [
        "batch: [1], ids[2]:[7 8], sum[1]:[3]",
        "batch: [2], ids[1]:[-1], sum[1]:[4.5]",
    ]


def test_a_seed_decides_the_order_in_memory(train):
    dataset, text = InMemoryDataset(), "".join(f"1 {i} 2 0 0\n" for i in range(20))

    def load():
        paddle.seed(3)
        dataset.load_into_memory(is_shuffle=True)

    lines = train(dataset, text, load)
    order = np.ravel([line.split("[")[3].split("]")[0].split() for line in lines]).astype(int)
    assert list(order) != sorted(order) == list(range(dataset.get_memory_data_size()))
    assert train(dataset, text, load, period=5) == lines[4::5]
    with pytest.raises(RuntimeError, match="load_into_memory"):
        train(dataset, text, dataset.release_memory)


@pytest.mark.parametrize(
    "line", ["1 7", "1 7 2 1", "1 7 2 1 1 9", "0 2 1 1", "1 a 2 1 1", "1 7 1 1"]
)
def test_a_bad_line_names_its_file(train, line):
    with pytest.raises(ValueError, match="a file;"):
        train(QueueDataset(), line)


def test_a_command_that_fails_is_an_error_and_one_that_is_left_is_ended(train, tmp_path):
    with pytest.raises(RuntimeError, match="status 4"):
        train(QueueDataset(), "", pipe_command="exit 4")
    command = f"echo $$ > '{tmp_path}/pid'; echo bad; echo bad; exec sleep 60"
    with pytest.raises(ValueError, match="bad"):
        train(QueueDataset(), "", pipe_command=command)
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
