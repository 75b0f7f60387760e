import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewatch.network.links import Links
from motewatch.network.messages import Codec, Kind
from motewatch.network.radio import FRAGMENT_HEADER_BYTES, RADIOS, Ieee802154, LoRaWan


def links(loss=0.0):
    places = np.array([[0, 0], [50, 0], [0, 30], [0, 0]])
    return Links(places, Ieee802154(), loss, np.random.default_rng(0))


def test_first_order_energy():
    assert Ieee802154().send_joules(500, 50) == pytest.approx(300e-6)
    assert Ieee802154().receive_joules(500) == pytest.approx(200e-6)
    assert Ieee802154().send_joules(500, 100) == pytest.approx(720e-6)


@pytest.mark.parametrize(("factor", "milliseconds"), [(7, 61.7), (9, 205.8), (12, 1482.8)])
def test_lora_airtime_of_a_ten_byte_payload(factor, milliseconds):
    seconds = LoRaWan(spreading_factor=factor).airtime_seconds(23)
    assert 1000 * seconds == pytest.approx(milliseconds, abs=0.05)


@given(st.sampled_from(list(RADIOS.values())), st.integers(1, 3000))
def test_fragments_fit_and_add_up(radio, size):
    payloads = [each - radio.framing_bytes for n, each in radio.frames(size) for _ in range(n)]
    assert max(payloads) <= radio.payload_bytes
    headers = FRAGMENT_HEADER_BYTES * len(payloads) if len(payloads) > 1 else 0
    assert sum(payloads) - headers == size


def test_records_travel_as_packed_bytes():
    kind, codec = Kind("reading", step="u4", value="f4"), Codec()
    packet = codec.encode(kind, 258, kind.records(step=[1], value=1.0))
    assert packet == bytes([0, 2, 1, 1, 0, 0, 0, 0, 0, 0x80, 0x3F])
    assert codec.decode(packet).source == 258
    assert codec.decode(packet).records.tolist() == [(1, 1.0)]


def test_a_hop_charges_both_ends_for_frames_and_acknowledgements():
    channel = links()
    assert channel.unicast(0, 1, 10, count=3) is None
    assert (channel.messages[:2], channel.bytes[:2]) == ([3, 0], [81, 33])
    assert channel.joules[0] == pytest.approx(8 * (81 * 75e-9 + 33 * 50e-9))
    assert channel.joules[1] == pytest.approx(8 * (81 * 50e-9 + 33 * 75e-9))


def test_losses_and_retries_match_their_probabilities():
    channel = links(0.5)
    assert channel.unicast(0, 1, 10, 100_000).mean() == pytest.approx(1 - 0.5**4, abs=0.004)
    assert channel.messages[0] / 100_000 == pytest.approx(sum(0.75**n for n in range(4)), rel=0.01)
    assert channel.unicast(0, 1, 200, 50_000).mean() == pytest.approx((1 - 0.5**4) ** 2, abs=0.006)
    assert channel.broadcast(0, [1, 2], 10, 50_000)[2].mean() == pytest.approx(0.5, abs=0.01)


def test_the_dead_hear_nothing_and_spend_nothing():
    channel = links()
    channel.alive[1] = False
    assert not channel.unicast(0, 1, 10, 2).any()
    assert channel.messages[0] == 8
    assert list(channel.broadcast(0, [1, 2], 10)) == [2]
    assert channel.joules[1] == 0
