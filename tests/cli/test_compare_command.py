import json


def test_compare_in_each_form(cli, refused):
    cli("simulate bpsk 16qam --ebn0 0:3:6 --max-blocks 5000 -o r.csv")
    bpsk, qam = json.loads(cli("compare r.csv --ber 5e-2 --json --name 16qam=k=4").out)
    assert (bpsk["modem"], bpsk["receiver"], qam["name"]) == ("bpsk", "exact", "k=4")
    assert qam["ebn0_low"] < qam["ebn0_db"] < qam["ebn0_high"]
    assert qam["gain_db"] == bpsk["ebn0_db"] - qam["ebn0_db"]
    assert f"${qam['gain_db']:.2f}$" in cli("compare r.csv --ber 5e-2 --latex").out
    assert "BLER" in cli("compare r.csv --rates bler").out
    assert "one error rate" in refused("compare r.csv")
    assert "above 0" in refused("compare r.csv --bler 0")
    assert "no curve is called 'qpsk'" in refused("compare r.csv --ber 0.1 --reference qpsk")
    assert "CURVE=LABEL" in refused("plot r.csv --name bpsk -o a.png")
