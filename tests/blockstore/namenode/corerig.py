"""Drives a block manager by hand, on a fake clock, with DataNodes that are only inventories."""

import itertools
from random import Random

from howdah_blockstore.client_protocol import Allocate, DataNodeRef
from howdah_blockstore.datanode.inventory import Inventory, Space
from howdah_blockstore.namenode.blocks import events, reporting
from howdah_blockstore.namenode.blocks.core import BlockManager
from howdah_blockstore.settings import NameNodeSettings
from tests.blockstore.namenode.invariants import record_story, validate

SIZE = 100


class CoreRig:
    def __init__(self, racks="aaaa", blocks=None, **saved):
        """`blocks` maps an id to its replication and its holders' numbers. Nodes count from 1."""
        self.now = 0
        self.deletions = set()
        self.orders = {}  # The latest answer that each node has yet to obey.
        self.instructions = []
        self.marks, self.capacities = {}, {}
        self.silent = set()
        self.rotten = set()  # Nodes whose replicas turn out damaged when they are read.
        self.nodes = {}
        for number, rack in enumerate(racks, start=1):
            name = f"node{number}"
            ref = DataNodeRef(id=name, name=name, rack=rack, url=name, folder="")
            self.nodes[number] = Inventory(ref)
        for block_id, (_, holders) in (blocks or {}).items():
            for number in holders:
                self.nodes[number].put(block_id, SIZE)
        rows = [(block_id, SIZE, wanted) for block_id, (wanted, _) in (blocks or {}).items()]
        known = [(inventory.node, False) for inventory in self.nodes.values()]
        saved = events.Saved("cluster", {1: 10}, nodes=known, blocks=rows, **saved)
        self.core = BlockManager(NameNodeSettings(), saved, Random(1), self.now)
        record_story(self.core)
        self._tickets, self._senders = itertools.count(), {}

    def handle(self, event):
        instructions = self.core.handle(event, self.now)
        validate(self.core)
        for instruction in instructions:
            self.instructions.append(instruction)
            match instruction:
                case events.Answer(ticket, orders):
                    self.orders[self._senders.pop(ticket)] = orders
                case events.CheckDeletions(node_id, block_ids):
                    self.handle(events.Checked(node_id, block_ids, frozenset(self.deletions)))

    def heartbeat(self, number):
        inventory, capacity = self.nodes[number], self.capacities.get(number, 1 << 30)
        space = Space(capacity, capacity - inventory.used_bytes)
        return inventory.heartbeat("cluster", self.marks.get(number), space)

    def send(self, number, heartbeat=None):
        ticket = next(self._tickets)
        self._senders[ticket] = number
        self.handle(events.Beat(ticket, heartbeat or self.heartbeat(number)))

    def obey(self, number):
        if orders := self.orders.pop(number, None):
            inventory = self.nodes[number]
            for copy in inventory.answered(orders):
                inventory.put(copy.block_id, SIZE)
                inventory.end_copy(copy.block_id)
                self.rotten.discard(number)
            for block_id in orders.verify:
                if number in self.rotten:
                    inventory.put(block_id, SIZE, damaged=True)
                inventory.end_verifying(block_id)
            for block_id in orders.delete:
                inventory.drop(block_id)

    def join(self, *numbers):
        for number in numbers or self.nodes:
            self.silent.discard(number)
            for _ in range(2):
                self.send(number)
                self.obey(number)
        return self

    def run(self, seconds, obey=True):
        for _ in range(seconds):
            self.now += 1
            for number in self.nodes.keys() - self.silent:
                if obey:
                    self.obey(number)
                self.send(number)
            self.handle(events.Tick())

    def run_until_a_deletion_is_ordered(self):
        """Returns the node that has yet to obey it."""
        for _ in range(5):
            self.run(1)
            for number, orders in self.orders.items():
                if orders.delete:
                    return number
        raise AssertionError("Nothing is ordered deleted")

    def sound_holders(self, block_id):
        return {n for n in self.holders(block_id) - self.rotten if not self.nodes[n].damaged}

    def holders(self, block_id):
        return {number for number, node in self.nodes.items() if block_id in node.sizes}

    def ordered(self):
        """All copies and all deletions that have been ordered, as two lists of block ids."""
        answers = [i.orders for i in self.instructions if isinstance(i, events.Answer)]
        copies = [copy.block_id for orders in answers for copy in orders.copies]
        return copies, [block_id for orders in answers for block_id in orders.delete]

    def pipeline(self, replication=None, size=SIZE, **more):
        request = Allocate(lease="l", sizes=[size], replication=replication, **more)
        return [int(ref.name.removeprefix("node")) for ref in self.core.pipeline(request)]

    def report(self):
        return reporting.report(self.core)

    def state(self, number):
        return self.report().nodes[number - 1].state
