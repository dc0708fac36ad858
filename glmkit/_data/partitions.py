"""The table of a Dask DataFrame, which maps and reduces over partitions."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from itertools import batched
from uuid import uuid4

import pandas as pd
lazy import dask
lazy import dask.dataframe as dd
lazy from dask.task_spec import DataNode, Task, TaskRef

from glmkit._data.blas_threads import limit_blas_threads
from glmkit._data.columns import ColumnDtype
from glmkit._data.conversion import get_library_name
from glmkit._data.heap_reserve import reserve_heap
from glmkit._data.reduction import merge_results
from glmkit._data.tables import AnyTable as AnyTable
from glmkit._data.tables import Table, TableLike, require_columns
from glmkit._progress import create_progress_bar
from glmkit.exceptions import DataError, GlmkitError

_REDUCTION_FAN_IN = 8
_PROGRESS_INTERVAL_SECONDS = 0.5


class PartitionedTable:
    """A lazy `AnyTable`. It reads only the requested columns, and counts its passes over the data."""

    is_lazy = True

    def __init__(self, data: dd.DataFrame, added_names: tuple[str, ...] = ()) -> None:
        self._data = data.copy()
        self._added_names = added_names
        self._empty_table = Table(data._meta, partition_index=0, added_names=added_names)
        self.column_labels: Mapping[str, object] = self._empty_table.column_labels
        self.column_names = list(self.column_labels)
        self.partition_count: int = data.npartitions
        self.pass_count = 0

    def __contains__(self, name: object) -> bool:
        return name in self._empty_table

    def get_dtype(self, name: str) -> ColumnDtype:
        return self._empty_table.get_dtype(name)

    def get_row_count(self) -> None:
        return None

    def require_in_memory(self, error: GlmkitError) -> Table:
        raise error

    def with_column(self, name: str, values: object, argument: str) -> PartitionedTable:
        if get_library_name(values) != "dask" or not hasattr(values, "npartitions"):
            raise DataError(f"With Dask data, {argument} must be a column's name or a Dask Series.")
        return PartitionedTable(self._data.assign(**{name: values}), tuple(dict.fromkeys([*self._added_names, name])))

    def map_reduce[T](self, function: Callable[[Table], T], names: Iterable[str]) -> T:
        frame, task = self._prepare_pass(function, names)
        shared_task = dask.delayed(task, traverse=False)  # one copy in the graph, not one for each partition
        partitions = frame.to_delayed(optimize_graph=False)
        results = [dask.delayed(_run_task)(shared_task, partition, index) for index, partition in enumerate(partitions)]
        while len(results) > 1:
            results = [dask.delayed(_merge_all)(*batch) for batch in batched(results, _REDUCTION_FAN_IN, strict=False)]
        self.pass_count += 1
        with _show_elapsed_time(f"Pass {self.pass_count} over {len(partitions):,} partitions"):
            return results[0].compute()

    def map_partitions(
        self, function: Callable[[Table], pd.DataFrame], names: Iterable[str] | None, example: Table | None = None
    ) -> dd.DataFrame:
        frame, task = self._prepare_pass(function, [*self.column_names, *self._added_names] if names is None else names)
        meta = function(self._prepare_example(example)).iloc[:0].set_axis(self._data._meta.index)
        # Dask's own map_partitions renumbers the partitions when only some are computed. An opaque graph cannot be
        # rewritten, so each partition keeps its index, which seeds its random draws.
        task_key = f"glmkit-{uuid4().hex}"
        graph = {**frame.__dask_graph__(), task_key: DataNode(task_key, task)}
        keys = [(f"{task_key}-result", index) for index in range(frame.npartitions)]
        for index, (key, partition_key) in enumerate(zip(keys, frame.__dask_keys__())):
            graph[key] = Task(key, _run_task, TaskRef(task_key), TaskRef(partition_key), index)
        return dd.from_graph(graph, meta, frame.divisions, keys, "glmkit")

    def _prepare_example(self, example: Table | None) -> Table:
        """`example` with the same index levels as a partition."""
        if example is None:
            return self._empty_table
        level_names = [name for name in example.column_names if self._empty_table.is_index_level(name)]
        return Table(example.to_frame().set_index(level_names), example.partition_index) if level_names else example

    def _prepare_pass[T](
        self, function: Callable[[Table], T], names: Iterable[str]
    ) -> tuple[dd.DataFrame, _PartitionTask[T]]:
        """The optimized frame of the columns `names`, and the task to run on each of its partitions."""
        names = list(dict.fromkeys(names))
        require_columns(self, names)
        added_names = [name for name in names if name in self._added_names]
        labels = [self.column_labels[name] for name in names if name in self.column_labels and name not in added_names]
        # Index levels come with any column.
        expression = self._data[[*labels, *added_names] or list(self._data.columns[:1])].expr
        # These are the stages of Dask's optimizer without "tune", which merges more files the fewer columns are
        # read: two models of the same data would then see different partitions.
        optimized = expression.simplify().lower_completely().simplify().fuse()
        return dd.DataFrame(optimized), _PartitionTask(function, added_names)


class _PartitionTask[T]:
    """A function of a Table, and what it needs to build that Table from a partition."""

    def __init__(self, function: Callable[[Table], T], added_names: list[str]) -> None:
        self.function = function
        self.added_names = added_names


def _run_task[T](task: _PartitionTask[T], partition: pd.DataFrame, partition_index: int) -> T:
    with limit_blas_threads(), reserve_heap():
        try:
            return task.function(Table(partition, partition_index, task.added_names))
        except GlmkitError as error:
            message = f"{error} (Found in partition {partition_index}; others may have the same fault.)"
            raise type(error)(message) from None


def _merge_all[T](*results: T) -> T:
    return reduce(merge_results, results)


@contextmanager
def _show_elapsed_time(description: str) -> Iterator[None]:
    """Show a progress bar from a background thread, which works with every scheduler."""
    finished = threading.Event()

    def update_progress_bar() -> None:
        with create_progress_bar(description, unit=None) as progress_bar:
            while not finished.wait(_PROGRESS_INTERVAL_SECONDS):
                progress_bar.update()

    thread = threading.Thread(target=update_progress_bar, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def to_table(data: TableLike) -> AnyTable:
    if isinstance(data, Table | PartitionedTable):
        return data
    is_dask = get_library_name(data) == "dask" and hasattr(data, "columns") and getattr(data, "ndim", None) == 2
    return PartitionedTable(data) if is_dask else Table(data)
