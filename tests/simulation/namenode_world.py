"""The real block manager and the DataNodes' real inventories, on a seeded fake network and clock.

The world knows what is truly on each disk, and holds the NameNode's every order against that.
"""

import heapq
import itertools
from collections import defaultdict
from random import Random

from howdah_blockstore.client_protocol import Allocate, DataNodeRef, Stored
from howdah_blockstore.datanode.inventory import Inventory, Space
from howdah_blockstore.namenode.blocks import events, reporting
from howdah_blockstore.namenode.blocks.core import BlockManager
from howdah_blockstore.settings import NameNodeSettings
from howdah_common.errors import Unavailable
from tests.blockstore.namenode.invariants import record_story, story, validate

SETTINGS = NameNodeSettings(heartbeat_s=2, stale_ms=5000, dead_s=9, lease_soft_s=4, lease_hard_s=8)
CLUSTER = "cluster"
BLOCK_BYTES = 100
CAPACITY_BYTES = 100_000
REPLY_TIMEOUT_S = 4
STORM_S = 90
CALM_S = 90


class Process:
    """What is sent to a paused process waits. What was meant for an earlier life is lost."""

    def __init__(self, world):
        self.world = world
        self.life = 0
        self.up = False
        self.paused_until = 0

    def later(self, delay_s, action, *args):
        life = self.life

        def run():
            if self.up and self.life == life:
                if self.paused_until > self.world.now:
                    self.world.at(self.paused_until - self.world.now, run)
                else:
                    action(*args)

        self.world.at(delay_s, run)

    def receive(self, action, *args):
        for delay_s in self.world.deliveries():
            self.later(delay_s, action, *args)

    def crash(self):
        self.up = False

    @property
    def responds(self):
        return self.up and self.paused_until <= self.world.now


class DataNode(Process):
    def __init__(self, world, name, rack):
        super().__init__(world)
        self.ref = DataNodeRef(id=name, name=name, rack=rack, url=name, folder="")
        self.disk = {}  # Whether each replica's bytes are sound.
        self.found_damaged = set()
        self.cluster_id = self.mark = None

    def start(self):
        self.up, self.life = True, self.life + 1
        self.inventory = Inventory(self.ref)
        for block_id in self.disk:
            self.inventory.put(block_id, BLOCK_BYTES, block_id in self.found_damaged)
        self.beat()

    def beat(self):
        space = Space(CAPACITY_BYTES, CAPACITY_BYTES - self.inventory.used_bytes)
        self.awaited = heartbeat = self.inventory.heartbeat(self.cluster_id, self.mark, space)
        life = self.life

        def reply(orders):
            if self.life == life:
                self.receive(self.obey, heartbeat, orders)

        self.world.namenode.receive(self.world.namenode.beat, heartbeat, reply)
        self.later(REPLY_TIMEOUT_S, lambda: self.awaited is heartbeat and self.beat())

    def obey(self, heartbeat, orders):
        if heartbeat is not self.awaited:
            return
        self.cluster_id, self.mark = orders.cluster_id, orders.mark or self.mark
        for copy in self.inventory.answered(orders):
            self.later(self.world.random.uniform(0.1, 3), self.copy, copy)
        for block_id in orders.verify:
            self.later(self.world.random.uniform(0.1, 1), self.verify, block_id)
        for block_id in orders.delete:
            if self.world.stormy and self.world.random.random() < 0.2:
                break  # Its time for deleting ran out.
            self.disk.pop(block_id, None)
            self.found_damaged.discard(block_id)
            self.inventory.drop(block_id)
            self.world.entitled[block_id].discard(self.ref.id)
        self.beat()

    def copy(self, order):
        sources = [self.world.nodes[ref.id] for ref in order.sources]
        if any(source.responds and source.serve(order.block_id) for source in sources):
            self.store(order.block_id)
        self.inventory.end_copy(order.block_id)
        self.beat()

    def verify(self, block_id):
        self.serve(block_id)
        self.inventory.end_verifying(block_id)
        self.beat()

    def serve(self, block_id):
        if block_id not in self.disk:
            self.inventory.drop(block_id)
        elif not self.disk[block_id]:
            self.found_damaged.add(block_id)
            self.inventory.put(block_id, BLOCK_BYTES, damaged=True)
        return self.disk.get(block_id)

    def scan(self):
        for block_id in list(self.inventory.sizes.keys() - self.inventory.damaged):
            self.serve(block_id)

    def store(self, block_id):
        self.disk[block_id] = True
        self.found_damaged.discard(block_id)
        self.inventory.put(block_id, BLOCK_BYTES)
        self.world.entitled[block_id].add(self.ref.id)
        return self.inventory.receipt()


class NameNode(Process):
    def __init__(self, world):
        super().__init__(world)
        # What its database would hold.
        self.blocks, self.deletions, self.leases, self.known_nodes = {}, set(), {}, {}
        self.history = {0: 0}
        self.by_hand = False

    def start(self):
        self.up, self.life = True, self.life + 1
        saved = events.Saved(
            CLUSTER,
            self.history,
            self.by_hand,
            list(self.known_nodes.values()),
            list(self.leases),
            [(block_id, BLOCK_BYTES, wanted) for block_id, wanted in self.blocks.items()],
        )
        self.core = BlockManager(SETTINGS, saved, self.world.random, self.world.now)
        record_story(self.core)
        self.replies, self.tickets = {}, itertools.count()
        self.tick()

    def tick(self):
        self.handle(events.Tick())
        self.later(self.core.tick_s, self.tick)

    def beat(self, heartbeat, reply):
        ticket = next(self.tickets)
        self.replies[ticket] = heartbeat.node.id, reply
        self.handle(events.Beat(ticket, heartbeat))

    def handle(self, event):
        instructions = self.core.handle(event, self.world.now)
        validate(self.core)
        for instruction in instructions:
            match instruction:
                case events.Answer(ticket, orders):
                    node_id, reply = self.replies.pop(ticket)
                    self.world.judge(node_id, orders)
                    reply(orders)
                case events.CheckDeletions(node_id, block_ids):
                    deleted = frozenset(self.deletions.intersection(block_ids))
                    self.later(0.05, self.handle, events.Checked(node_id, block_ids, deleted))
                case events.ExpireLease(lease):
                    self.later(0.05, self.end_lease, lease)
                case events.RememberNode(ref):
                    self.later(0.05, self.known_nodes.setdefault, ref.id, (ref, False))
        assert len(self.replies) == sum(n.ticket is not None for n in self.core.nodes.values())
        assert not self.core.doubts_namespace()

    def change(self, *happened):
        self.history[self.life] = max(self.history.values()) + 1
        for event in (events.Advanced((self.life, self.history[self.life])), *happened):
            self.handle(event)

    @property
    def takes_changes(self):
        return self.responds and not self.core.safe_mode()

    def committed(self):
        return [block_id for block_id, wanted in self.blocks.items() if wanted != events.PENDING]

    def delete(self, block_id):
        del self.blocks[block_id]
        self.deletions.add(block_id)
        self.change(events.BlocksDeleted([block_id]))

    def set_replication(self, block_id, wanted):
        self.blocks[block_id] = wanted
        self.change(events.ReplicationSet([block_id], wanted))

    def end_lease(self, lease):
        if lease in self.leases and self.takes_changes:
            if self.blocks.get(block_id := self.leases.pop(lease)) == events.PENDING:
                self.delete(block_id)
            self.change(events.LeaseEnded(lease))

    def commit(self, lease, stored, wanted):
        [block_id] = stored.block_ids
        self.handle(events.Receipts([stored]))
        if lease in self.leases and self.takes_changes and self.core.map.blocks[block_id].holders:
            self.set_replication(block_id, wanted)
            self.end_lease(lease)

    def set_leaving(self, ref, leaving):
        self.known_nodes[ref.id] = ref, leaving
        self.handle(events.LeavingSet(ref.id, leaving))

    def set_safe_mode(self, on):
        self.by_hand = on
        self.handle(events.SafeModeSet(on))


class World:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.now = 0.0
        self.stormy = True
        self.loss = random.choice([0, 0.05, 0.2])
        self.trace = []
        self._agenda, self._order = [], itertools.count()
        # For each block, the nodes that stored it and have not deleted it on an order.
        self.entitled = defaultdict(set)
        self.harmed = set()  # Each block suffers one fault at most, which it must survive.
        self.namenode = NameNode(self)
        racks = random.randint(1, 3)
        names = [f"node{number}" for number in range(random.randint(3, 5))]
        self.nodes = {name: DataNode(self, name, f"/{i % racks}") for i, name in enumerate(names)}

    def at(self, delay_s, action):
        heapq.heappush(self._agenda, (self.now + delay_s, next(self._order), action))

    def deliveries(self):
        """The delay of each copy of a message that arrives."""
        roll = self.random.random()
        if not self.stormy or roll >= 3 * self.loss:
            return [self.random.uniform(0.01, 0.1)]
        late_s = self.random.uniform(0, 12)
        return [] if roll < self.loss else [late_s] if roll < 2 * self.loss else [0.05, late_s]

    def run_for(self, seconds):
        end = self.now + seconds
        while self._agenda and self._agenda[0][0] <= end:
            self.now, _, action = heapq.heappop(self._agenda)
            action()
        self.now = end
        for block_id in self.namenode.committed():
            assert self.sound_holders(block_id), f"{block_id} is lost: {self.story(block_id)}"

    def run(self):
        processes = [self.namenode, *self.nodes.values()]
        for process in self.random.sample(processes, len(processes)):
            process.start()
        outages = self.random.choice([0.3, 1, 2])
        moves = {
            self.write: 10,
            self.delete: 2,
            self.set_replication: 3,
            self.harm: 3,
            self.crash: outages,
            self.pause: outages,
            self.scan: 2,
            self.decommission: 1,
            self.balance: 2,
            self.enter_safe_mode: outages / 4,
        }
        while self.now < STORM_S:
            self.run_for(self.random.uniform(0, 1.5))
            [move] = self.random.choices(list(moves), list(moves.values()))
            self.trace.append((round(self.now, 3), move.__name__, move()))
            self.check_decommissioned()
        self.stormy = False
        for _ in range(CALM_S // 3):
            self.run_for(3)
            for node in self.nodes.values():
                if node.responds:
                    node.scan()
            if self.namenode.responds and self.namenode.by_hand:
                self.namenode.set_safe_mode(False)
            if not (flaw := self.flaw()):
                return
        raise AssertionError(f"It did not settle: {flaw}")

    # Moves

    def write(self):
        namenode, block_id = self.namenode, len(self.trace)
        if not namenode.takes_changes:
            return None
        lease, wanted = f"lease{block_id}", self.random.choice([0, 0, 1, 2, 3])
        namenode.leases[lease], namenode.blocks[block_id] = block_id, events.PENDING
        namenode.change(
            events.LeaseOpened(lease), events.BlocksAllocated([(block_id, BLOCK_BYTES)])
        )
        request = Allocate(lease=lease, sizes=[BLOCK_BYTES], replication=wanted or None)
        try:
            pipeline = [self.nodes[ref.id] for ref in namenode.core.pipeline(request)]
        except Unavailable:
            return None

        def ship():
            receipts = [node.store(block_id) for node in pipeline if node.responds]
            if len(receipts) == len(pipeline):  # Or else the writer dies, and its lease expires.
                stored = Stored(block_ids=[block_id], receipts=receipts)
                namenode.receive(namenode.commit, lease, stored, wanted)

        self.at(self.random.uniform(0, 2), ship)
        return block_id, [node.ref.name for node in pipeline]

    def delete(self):
        if self.namenode.takes_changes and (blocks := self.namenode.committed()):
            self.namenode.delete(self.random.choice(blocks))

    def set_replication(self):
        if self.namenode.takes_changes and (blocks := self.namenode.committed()):
            self.namenode.set_replication(self.random.choice(blocks), self.random.randint(1, 4))

    def harm(self):
        node = self.random.choice(list(self.nodes.values()))
        wanted = self.namenode.blocks
        for block_id in list(node.disk):
            can_survive = wanted.get(block_id) in (0, 2, 3, 4) and self.sure_holders(block_id) > 1
            if can_survive and block_id not in self.harmed and self.random.random() < 0.5:
                self.harmed.add(block_id)
                node.disk[block_id] = False
                if self.random.random() < 0.5:
                    del node.disk[block_id]

    def crash(self):
        process = self.random.choice([self.namenode, *self.nodes.values()])
        if process.up:
            process.crash()
            self.at(self.random.choice([0.1, 3, 15]), process.start)

    def pause(self):
        process = self.random.choice([self.namenode, *self.nodes.values()])
        process.paused_until = self.now + self.random.choice([2, 7, 15])

    def scan(self):
        if (node := self.random.choice(list(self.nodes.values()))).responds:
            node.scan()

    def decommission(self):
        if self.namenode.responds and (node := self.namenode.core.nodes.get("node0")):
            self.namenode.set_leaving(node.ref, not node.leaving)

    def balance(self):
        if self.namenode.takes_changes and not self.namenode.core.awaiting():
            self.namenode.handle(events.Rebalance(0.01))

    def enter_safe_mode(self):
        if self.namenode.responds and not self.namenode.core.starting:
            self.namenode.set_safe_mode(True)
            self.namenode.later(self.random.uniform(1, 8), self.namenode.set_safe_mode, False)

    # Checks

    def story(self, block_id):
        return story(self.namenode.core.map, block_id)

    def sound_holders(self, block_id):
        return {name for name, node in self.nodes.items() if node.disk.get(block_id)}

    def sure_holders(self, block_id):
        """Sound replicas that no order, sent or on its way, is about to delete."""
        core = self.namenode.core
        block = core.map.blocks.get(block_id) if self.namenode.up else None
        counted = {node.ref.id for node in block.holders} if block else set()
        return len(counted & self.sound_holders(block_id))

    def judge(self, node_id, orders):
        namenode, core = self.namenode, self.namenode.core
        assert not (core.safe_mode() and (orders.delete or orders.copies))
        for block_id in orders.delete:
            if block_id not in namenode.deletions:
                others = self.entitled[block_id] - {node_id}
                wanted = namenode.blocks[block_id] or core.repair.default_replication
                assert 0 < wanted <= len(others), self.story(block_id)

    def check_decommissioned(self):
        if not self.namenode.responds:
            return
        for node in reporting.report(self.namenode.core).nodes:
            if node.state == "decommissioned" and self.namenode.core.nodes[node.id].session:
                for block_id in self.namenode.committed():
                    if block_id in self.nodes[node.id].disk and block_id not in self.harmed:
                        assert self.sound_holders(block_id) - {node.id}, self.story(block_id)

    def flaw(self):
        """What keeps the cluster from being whole and tidy, if anything does."""
        namenode, core = self.namenode, self.namenode.core
        if not all(process.responds for process in (namenode, *self.nodes.values())):
            return "a process is away"
        if core.safe_mode() or namenode.leases or len(core.nodes) < len(self.nodes):
            return f"safe mode {core.safe_mode()}, leases {namenode.leases}"
        staying = {key for key, node in core.nodes.items() if not node.leaving}
        for block_id, asked in namenode.blocks.items():
            holders = self.sound_holders(block_id)
            wanted = min(asked or 3, len(staying))
            racks = {self.nodes[name].ref.rack for name in holders & staying}
            all_racks = {self.nodes[name].ref.rack for name in staying}
            if (
                len(holders & staying) != wanted
                or len(racks) < min(wanted, len(all_racks), 2)
                or holders != {node.ref.id for node in core.map.blocks[block_id].holders}
            ):
                return f"{block_id} wants {wanted} and is on {holders}: {self.story(block_id)}"
        for name, node in self.nodes.items():
            if node.disk.keys() - namenode.blocks.keys():
                return f"{name} keeps deleted blocks"
            if name in staying and not all(node.disk.values()):
                return f"{name} keeps a damaged replica"
        return None
