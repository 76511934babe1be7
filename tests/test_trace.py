import pytest

from aimo.config.loader import resolve
from aimo.errors import UsageError
from aimo.records import Problem
from aimo.runtime.run_folder import RunFolder
from aimo.trace import Note, TraceWriter
from aimo.trace_reader import read_trace

# Format 1, as its first release wrote it. Every later release must read this.
FORMAT_1 = (
    '{"type":"run","format":1,"date":"2027-01-02T12:00:00+00:00","settings":{"preset":"default"},'
    '"model":"gpt-oss","dialect":"harmony","confinement":"","clock":354.0,"problems":{"a":"00"}}\n'
    '{"type":"problem","problem":{"id":"a","text":"6 * 7","truth":42},"repeat":0,"time":0.0,'
    '"deadline":300.0}\n'
    '{"type":"attempt","id":"a","repeat":0,"attempt":{"index":0,"end":"answered","answer":42,'
    '"tokens":9,"entropy":0.5,"tail_entropy":0.5,"pooled_entropy":0.5,"python_calls":1,'
    '"python_errors":0,"python_timeouts":0,"started":0.0,"ended":1.0,"role":"solver",'
    '"weight":1.0,"seed":1764,"temperature":1.0,"fault":""}}\n'
    '{"type":"transcript","id":"a","repeat":0,"index":0,"entropy":[0.5],'
    '"messages":[{"kind":"final","text":"\\\\boxed{42}","tokens":9}]}\n'
    '{"type":"note","id":null,"repeat":0,"time":1.0,"text":"A note."}\n'
    '{"type":"counters","time":1.0,"cache_queries":10,"cache_hits":9,"preemptions":0}\n'
    '{"type":"verdict","id":"a","repeat":0,"time":1.0,"verdict":{"answer":42,'
    '"tally":[{"answer":42,"votes":1,"score":1.0}],"reason":"all ended","unsure":true}}\n'
)


@pytest.mark.parametrize(
    "text", [FORMAT_1, FORMAT_1.strip(), "\ufeff" + FORMAT_1.replace("\n", "\r\n")], ids=range(3)
)
def test_format_1_opens_whole(tmp_path, text):
    (tmp_path / "trace.jsonl").write_bytes(text.encode())
    trace = read_trace(tmp_path)
    [result] = trace.results
    assert (result.problem, result.answer, result.tokens) == (Problem("a", "6 * 7", 42), 42, 9)
    assert (trace.notes[0].text, trace.counters[0].cache_hits) == ("A note.", 9)


@pytest.mark.parametrize(("cut", "results"), [(0, 1), (1, 1), (2, 0), (60, 0)])
def test_appending_keeps_what_a_reader_saw(tmp_path, cut, results):
    path = tmp_path / "trace.jsonl"
    path.write_text(FORMAT_1[: len(FORMAT_1) - cut])
    assert len(read_trace(path).results) == results
    writer = TraceWriter(path)
    writer.write(Note(time=2, text="Later."))
    writer.close()
    assert (len(read_trace(path).results), len(read_trace(path).notes)) == (results, 2)


def test_half_a_header_is_no_run(tmp_path):
    (tmp_path / "trace.jsonl").write_text(FORMAT_1[:30])
    folder = RunFolder(tmp_path, resolve(), resume=True)
    assert (folder.done, folder.close()) == ([], True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [(FORMAT_1.replace('"format":1', '"format":99'), "update"), ("id,problem\n", "line 1")],
)
def test_what_cannot_be_read_is_named(tmp_path, text, cause):
    (tmp_path / "trace.jsonl").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_trace(tmp_path)
