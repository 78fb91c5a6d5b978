"""The names of a pipeline's own topics and consumer groups."""

from typing import NamedTuple, Self

from streamgrad.config.join import Join


class KafkaNames(NamedTuple):
    model_topic: str
    updates_topic: str
    rejects_topic: str
    decisions_topic: str
    outcomes_topic: str
    seen_topic: str
    workers_group: str
    reducers_group: str
    joiners_group: str
    readers_group: str  # never joined; a client only needs one named
    republished_group: str

    @classmethod
    def of(cls, pipeline: str, join: Join | None = None, source: str | None = None) -> Self:
        """
        >>> KafkaNames.of("clicks").model_topic, KafkaNames.of("clicks").workers_group
        ('clicks.model', 'clicks.workers')
        """
        usual = cls(*(f"{pipeline}.{field.partition('_')[0]}" for field in cls._fields))
        return usual._replace(
            decisions_topic=(join and join.decisions) or usual.decisions_topic,
            outcomes_topic=(join and join.outcomes) or usual.outcomes_topic,
            seen_topic=f"{source or pipeline}.seen",  # a challenger reads the same one
            joiners_group=(join and join.group) or usual.joiners_group,
        )

    @property
    def loop_topics(self) -> tuple[str, str]:
        return self.decisions_topic, self.outcomes_topic
