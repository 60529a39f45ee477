import pandas

from secondread.client import summaries
from secondread.client.batches import SlideOptions, read_batch
from secondread.client.wording import result_lines
from secondread.v1 import result_pb2 as pb

MODEL = {"classes": ["UDH", "ADH", "DCIS"], "model_name": "Lab", "model_sha256": "f" * 64}


def test_a_maps_columns_reach_the_tables_without_being_sent():
    array_map = pandas.DataFrame(
        {"row": 1, "column": [1, 2], "patient": "007", "label": "ADH", "Grade": ["=1", "2"]}
    )
    (outcome,) = batch = read_batch("a.tiff", None, SlideOptions(map=array_map))
    assert "ADH" not in str(outcome.given) and "Grade" not in str(outcome.given)
    verdict = {"patient": "007", "status": pb.DECIDED, "label": "DCIS"}
    cores = [{"block": 1, "row": 1, "column": column, **verdict} for column in (1, 2)]
    outcome.result = pb.Result(cores=cores, patients=[verdict], **MODEL)

    header, *rows = summaries.as_csv(*summaries.summary_table(batch)).splitlines()
    assert header.endswith("model,map_label,Grade")
    assert [row.split(",")[-3:] for row in rows] == [
        ["Lab (ffffffffffff)", "ADH", "'=1"],
        ["Lab (ffffffffffff)", "ADH", "2"],
    ]
    assert summaries.patients_table(batch, {})[1][0][-2:] == ["ADH", "=1; 2"]


def test_the_tables_say_which_images_the_model_learnt_from():
    frame = pandas.DataFrame({"path": ["a.png", "b.png"], "patient": "007"})
    batch = read_batch(frame, None, SlideOptions())
    for outcome, seen in zip(batch, (False, True), strict=True):
        outcome.result = pb.Result(status=pb.DECIDED, in_training_set=seen, **MODEL)
    patients = summaries.patients_table(batch, {"007": pb.CaseResult(status=pb.DECIDED)})

    for (header, rows), said in (summaries.summary_table(batch), ["", "yes"]), (patients, ["yes"]):
        assert [row[header.index("in_training_set")] for row in rows] == said


def test_a_results_lines_say_how_far_it_can_be_relied_on():
    gaps = [{"cause": "blur", "width_um": 90}, {"cause": "pen", "width_um": 240}]
    result = pb.Result(
        status=pb.NEEDS_REVIEW,
        label="ADH",
        probabilities={"ADH": 0.999},
        possible=["ADH", "DCIS"],
        coverage={"tissue_um2": 1000, "scored_um2": 959, "largest_gap_um": 240, "gaps": gaps},
        error_rates={"miss_rate": 0.025, "false_alarm_rate": 0.2},
        **MODEL,
    )
    assert list(result_lines(result)) == [
        "NEEDS_REVIEW, leaning ADH (probability over 0.99)",
        "Not ruled out: ADH, DCIS.",
        "95% of the tissue was scored. The largest gap is 240 µm wide (pen).",
        "Model: Lab (ffffffffffff).",
    ]
    result.status = pb.DECIDED
    *_, model = result_lines(result)
    assert "at most 2.5%" in model and "20% of UDH" in model
