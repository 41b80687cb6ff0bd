"""Events from the workers to the driver. Train's own reports are barriers, so they are not used."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ray.util.queue import Queue

from seqrec.distributed.cluster import this_node
from seqrec.progress import Advance, Event


@contextmanager
def relayed(listener: Callable[[Event], None]) -> Iterator[Callable[[Event], None]]:
    """A function that workers call to have `listener` called here."""
    queue = Queue(
        actor_options={"num_cpus": 0, "label_selector": this_node(), "scheduling_strategy": "DEFAULT"}
    )

    def relay() -> None:
        while (event := queue.get()) is not None:
            listener(event)

    def send(event: Event) -> None:
        if isinstance(event, Advance):  # mid-epoch, a worker that waits holds up the others
            queue.actor.put.remote(event)
        else:
            queue.put(event)

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield send
    finally:
        queue.put(None)
        thread.join()
        queue.shutdown(force=True)
