"""Reads and compares the folders that preprocess writes."""

from pathlib import Path


def files_in(folder):
    paths = [path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".log"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def assert_same_files(ours, theirs):
    ours, theirs = files_in(ours), files_in(theirs)
    assert ours and ours.keys() == theirs.keys()
    assert [name for name in ours if ours[name] != theirs[name]] == []


def assert_same_data(ours, theirs):
    """As assert_same_files, but whatever tokenizers lie beside the dictionaries."""
    ours, theirs = (
        {name: content for name, content in files_in(folder).items() if not name.startswith("tokenizer")}
        for folder in (ours, theirs)
    )
    assert ours and ours == theirs


def sentences_in(prefix):
    """The ids of each sentence as fairseq reads them, without the closing </s>."""
    from fairseq.data.indexed_dataset import MMapIndexedDataset

    dataset = MMapIndexedDataset(str(prefix))
    sentences = [dataset[index].tolist() for index in range(len(dataset))]
    assert all(sentence.pop() == 2 for sentence in sentences)
    return sentences


def read_dictionary(path):
    from fairseq.data import Dictionary

    return Dictionary.load(str(path))
