"""A bounded range of the config's source topics, read as files are."""

from collections.abc import Iterator

from streamgrad.codecs.wire import Encoded
from streamgrad.config import Config
from streamgrad.consumers.source import source_decoder
from streamgrad.errors import DataError
from streamgrad.events.read_ahead import read_ahead
from streamgrad.features.spec import Spec
from streamgrad.features.stages.duplicates import Duplicates
from streamgrad.files.batches import FileBatch
from streamgrad.files.file_stream import Data, FileCells, OnProgress
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.topics import Position, offset_ranges, read_ranges

Bounds = tuple[Position, Position]


def topic_data(config: Config, bounds: Bounds, on_progress: OnProgress | None) -> Data:
    """The range is fixed now. Partitions are read in turn, so that the order repeats."""
    cluster, topics = Cluster(config.kafka_properties()), config.require_source().topics
    ranges = offset_ranges(cluster, topics, *bounds)
    total = sum(map(len, ranges.values()))
    if not total:
        raise DataError(f"{', '.join(topics)} has no events in that range")

    class TopicData(Data):
        def cells(self, spec: Spec, labelled: bool) -> Iterator[FileCells]:
            decoder, done = source_decoder(config, spec), 0
            for partition, span in ranges.items():
                name, row = f"{partition} from offset {span.start:,}", 0
                repeats = Duplicates(spec) if labelled and spec.label.id else None
                batches = read_ranges(cluster, f"{config.name}.readers", {partition: span})
                for messages in read_ahead(batches) if span else ():
                    cells = decoder.decode(
                        [message.value() for message in messages],
                        lambda event, messages=messages: messages[event].headers(),  # type: ignore[misc]
                    )
                    cells = repeats.skip_next(cells) if repeats else cells
                    yield FileCells(cells, FileBatch(Encoded((), "json"), name, row), 0)
                    row, done = row + len(messages), done + len(messages)
                    if self.on_progress:
                        self.on_progress(len(messages), done / total)

    return TopicData(topics, config.files, on_progress)
