import numpy as np
import pytest

MEAN = {"family": "normal", "observations": "x"}

TOTALS = {
    "any language": ("g;x\nOst;17\nWest;29\nSüd;64\nÖsszesen;110", [5]),
    "small, under dates": ("g,x\n2024-01-01,1\n2024-01-02,0\n2024-01-03,2\nΣ,3", [5]),
    "small, under ids": ("g,x\n1,1\n2,0\n3,2\n4,1\nAlle,4", [6]),
    "two values": ("g,x\nnorth,120\nsouth,75\nTotal,195", [4]),
    "two round values": ("g,x\nnorth,120\nsouth,80\nRazem,200", [4]),
    "no label": ("g,x\nann,2\nbob,1\ncy,2\n,5", [5]),
    "no id": ("g,x\n1,2\n2,1\n3,2\n,5", [5]),
    "one column": ("x\n12.5\n31.25\n8\n19.5\n71.25", [6]),
    "label last": ("x,g\n17,north\n29,south\n64,east\n110,yhteensä", [5]),
    "on top": ("g,x\nWorld,1101\nnorth,170\nsouth,291\neast,640", [2]),
    "rounded terms": ("g,x\nann,10.33\nbob,21.33\ncy,35.33\nall,67.00", [5]),
    "mean": ("g,x\n1,13\n2,21\n3,42\n4,85\nKeskiarvo,40.25", [6]),
    "sum, mean, maximum": ("g,x\n1,13\n2,21\n3,44\nS,78\nM,26\nMax,44", [5, 6, 7]),
    "count, extremes, sum": ("g,x\na,13\nb,21\nc,44\nAnzahl,3\nMin,13\nSumme,78", [5, 6, 7]),
    "sum, then extremes": ("g,x\nann,13\nbob,21\ncy,44\nSumme,78\nMin,13\nMax,44", [5, 6, 7]),
    "a zero above it": ("g,x\nann,13\nbob,0\ncy,44\ndi,0\nSumme,57", [6]),
    "only unused sums": (
        "g,n,k,x\nann,120,12,0.1\nbob,310,93,0.3\ncy,75,30,0.4\nall,505,135,0.27",
        [5],
    ),
    "subtotals": ("g,x\na,1\na,2\na Summe,3\nb,4\nb,2\nb Summe,6\nGesamt,9", [4, 7, 8]),
    "a group of one": ("g,x\na,11\na Total,11\nb,43\nb,86\nb Total,129", [3, 6]),
    "one label": ("g,x\nann,13\nbob,30\n小計,43\ncy,51\ndi,22\n小計,73", [4, 7]),
    "rollup": ("g,h,x\na,u,11\na,v,27\na,,38\nb,u,43\nb,v,86\nb,,129\n,,167", [4, 7, 8]),
    "subtotals on top": ("g,x\nEast,43\nann,13\nbob,30\nWest,73\ncy,51\ndi,22", [2, 5]),
}
DATA = {
    "small counts": "g,x\nMon,1\nTue,0\nWed,2\nThu,1\nFri,4",
    "round numbers": "g,x\nlow,100\nmid,200\nhigh,300",
    "one column": "x\n1\n2\n3\n4\n10",
    "two small counts": "g,x\nann,6\nbob,8\ncy,14",
    "multiples": "g,x\nshort,24\nmid,48\nlong,72",
    "dated": "g,x\n2024-01-01,1\n2024-01-02,0\n2024-01-03,2\n2024-01-04,3",
    "numbered": "g,x\n1,13\n2,21\n3,42\n4,76",
    "label recurs": "g,x\na,13\nb,21\na,42\nb,76",
    "in the midst": "g,x\nann,13\nbob,30\ncy,43\ndi,17\ned,5",
    "an open bucket": "g,x\n100,12\n200,31\n500,57\n+Inf,100",
    "a word alone": "g,x\nShell,13\nEsso,21\nTotal,17",
    "a mean by chance": "g,x,s\nA,1200.5,f\nB,799.5,f\nC,2500,r\nD,1500,f",
}


@pytest.mark.parametrize(("table", "lines"), TOTALS.values(), ids=TOTALS)
def test_totals_are_refused_unless_told_what_to_do(upload, table, lines):
    assert upload(table, MEAN)[1]["detail"].startswith(f"line {lines[0]} holds the sum")
    skipped, n_rows = upload(table, MEAN, totals="skip")[1], table.count("\n")
    assert (skipped["table"]["total_lines"], skipped["n"]) == (lines, n_rows - len(lines))
    assert upload(table, MEAN, totals="keep")[1]["n"] == n_rows


@pytest.mark.parametrize("table", DATA.values(), ids=DATA)
def test_a_row_like_the_others_is_data(upload, table):
    assert upload(table, MEAN)[1].get("n") == table.count("\n")


def test_a_long_table_with_a_total(upload):
    values = np.random.default_rng(0).integers(1, 500, 30_000)
    table = "g,y,x\n" + "".join(f"r{i},a,{x}\n" for i, x in enumerate(values))
    assert upload(table, MEAN)[1]["n"] == len(values)
    assert "line 30002" in upload(f"{table}Razem,,{values.sum()}", MEAN)[1]["detail"]
