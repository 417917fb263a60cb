"""A history's table, from CSV, Parquet, a Minari dataset or columns in memory."""

import csv
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from planjax.envs.adapters import spaces
from planjax.errors import InputError, extra
from planjax.histories import csv_file, names
from planjax.histories.tables import BLOCK_CELLS, Block, Cells, Table

SUFFIXES = (".csv", ".tsv", ".parquet")
type Source = str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any] | Table


def _block_rows(columns: int) -> int:
    return max(BLOCK_CELLS // 4 // columns, min(4096, 8 * BLOCK_CELLS // columns), 1)


def _columns(source: Any, name: str) -> Table:
    if isinstance(source, Mapping):  # whose arrays may have several numbers in a row, as D4RL's do
        source = {
            k: list(np.asarray(x)) if getattr(x, "ndim", 1) > 1 else x for k, x in source.items()
        }
    frame = pd.DataFrame(source)
    if any(frame.index.names):
        frame = frame.reset_index([n for n in frame.index.names if n and n not in frame.columns])
    header = names.understand(name, list(frame.columns))
    frame, step = frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), _block_rows(frame.shape[1])
    return Table.of(name, header, (frame.iloc[i : i + step] for i in range(0, len(frame), step)))


def _parquet(path: Path, name: str, last: int | None) -> Table:
    arrow = extra("pyarrow", "a Parquet file", "parquet")
    parquet = extra("pyarrow.parquet", "a Parquet file", "parquet")

    def frames(file: Any, group: int, row: int) -> Iterator[pd.DataFrame]:
        groups = list(range(group, file.num_row_groups))
        for batch in file.iter_batches(_block_rows(len(file.schema_arrow)), groups):
            frame = batch.replace_schema_metadata().to_pandas()
            yield frame.set_axis(pd.RangeIndex(row, row := row + len(frame)))

    with path.open("rb") as opened:
        try:
            file = parquet.ParquetFile(opened, pre_buffer=False)
            header = names.understand(name, file.schema_arrow.names)
            sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
            skipped = int((np.cumsum(sizes) <= sum(sizes) - last).sum()) if last else 0
            found = frames(file, skipped, 1 + sum(sizes[:skipped]))
            return Table.of(name, header, found, whole=not skipped)
        except (arrow.ArrowException, OSError) as error:
            raise ValueError(error) from None


def _minari(folder: Path, name: str, last: int | None) -> Table:
    """Episodes follow one another in one lane."""

    def flat(value: Any) -> np.ndarray:
        return np.hstack([np.reshape(x, (len(x), -1)) for x in spaces.leaves(value)], dtype=float)

    # Minari would find a missing space by making the environment, which can name any code.
    metadata = json.loads((folder / "metadata.json").read_bytes())
    for space in ("observation_space", "action_space"):
        if not isinstance(metadata, dict) or not isinstance(metadata.get(space), str):
            raise InputError(f"{name} has no {space} in its metadata.json")
    dataset = extra("minari", "a Minari dataset").MinariDataset(folder)
    titles = "actions rewards next_observations first_observation terminations truncations"
    header = names.understand(name, titles.split())
    blocks, row = list[Block](), dataset.total_steps + 1
    for episode in dataset.iterate_episodes(dataset.episode_indices[::-1]):
        seen = flat(episode.observations)
        own = {
            "action": Cells.of(flat(episode.actions)),
            "reward": Cells.of(flat(episode.rewards)),
            "after": Cells.of(seen[1:]),
            "first": Cells(np.arange(len(episode)) == 0, seen[:1].copy()),
            "terminated": Cells.of(flat(episode.terminations)),
            "truncated": Cells.of(flat(episode.truncations)),
        }
        blocks.append(Block(pd.RangeIndex(row - len(episode), row), own))
        row -= len(episode)
        if last and dataset.total_steps + 1 - row >= last:
            break
    return Table(name, header, blocks[::-1], whole=row == 1)


def _file(path: Path, name: str, last: int | None) -> Table:
    if path.is_dir():
        for folder in filter(lambda f: (f / "metadata.json").exists(), (path / "data", path)):
            return _minari(folder, name, last)
        raise InputError(f"{name} is neither a run nor a Minari dataset")
    return (_parquet if path.suffix.lower() == ".parquet" else csv_file.read)(path, name, last)


def read(source: Source, name: str = "the history", *, last: int | None = None) -> Table:
    """The table in a file, a frame or a mapping of columns, or only its `last` rows."""
    try:
        if isinstance(source, str | os.PathLike):
            table = _file(Path(source).expanduser(), name := str(source), last)
        else:
            table = source if isinstance(source, Table) else _columns(source, name)
    except InputError:
        raise
    except (ValueError, KeyError, OverflowError, csv.Error) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{name} cannot be read: {cause}") from None
    if not table.rows:
        raise InputError(f"{name} has no rows")
    return table.last(last)
