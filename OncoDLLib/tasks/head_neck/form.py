"""The clinical form, whose names are also the columns of a table."""

import re
from typing import Any

from OncoDLLib.core.errors import OncoDLError
from OncoDLLib.tasks.clinical_values import (
    AGE,
    SEX,
    YES_OR_NO,
    Field,
    Form,
    agreed,
    amount,
    large_amount,
    one_of,
    with_units,
)

OROPHARYNX = "oropharynx"
# By name, or by ICD-10 code. True and False say whether an oropharyngeal site is tonsil or base of tongue.
_SITES = {
    (OROPHARYNX, None): "oropharynx oropharyngeal opc opscc opx c10 c108 c109",
    (OROPHARYNX, True): "tonsil tonsils tonsillarfossa tonsilpillar palatinetonsil baseoftongue tonguebase bot "
    "lingualtonsil c01 c019 c024 c09 c090 c091 c098 c099",
    (OROPHARYNX, False): "otheroropharynx softpalate uvula vallecula c051 c052 c100 c101 c102 c103",
    ("larynx", None): "larynx laryngeal glottis supraglottis subglottis c32 c320 c321 c322 c328 c329",
    (
        "hypopharynx",
        None,
    ): "hypopharynx hypopharyngeal pyriformsinus piriformsinus postcricoid c12 c129 c13 c130 c131 c132 c139",
    ("nasopharynx", None): "nasopharynx nasopharyngeal npc c11 c110 c111 c112 c113 c118 c119",
    (
        "oral cavity",
        None,
    ): "oralcavity liporalcavity oral mouth oraltongue floorofmouth lip retromolartrigone buccalmucosa",
    ("unknown", None): "unknownprimary unknown cup occultprimary c80 c809",
    ("other", None): "other nasalcavity paranasalsinus sinus sinonasal salivaryglands salivarygland parotid skin",
}
_STAGE_NOISE = r"^c(?=[tnm])|\s*\(\w\)$"
_parse_site = one_of(_SITES)


def _subsite(text: str) -> bool | None:
    """Any other named part of the oropharynx is neither tonsil nor base of tongue."""
    try:
        return _parse_site(text)[1]
    except ValueError:
        return False if re.search("wall|palate", text) else None


def _pack_years(text: str) -> tuple[float, float]:
    """The least and the most that it could be."""
    number = amount(0, 400, r"\s*(?:py|pack.?years?)")
    if bound := re.fullmatch(r"([<>≤≥])=?(.+)", text):
        return (0, number(bound[2])) if bound[1] in "<≤" else (number(bound[2]) + 0.01, 400)
    low, _, high = text.partition("-")
    return number(low), number(high or low)


def _stage(letter: str, meanings: dict[object, str]) -> Field:
    parse = one_of(
        {key: " ".join(f"{letter}{one} {one}" for one in words.split()) for key, words in meanings.items()},
        _STAGE_NOISE,
    )
    headings = " ".join(
        f"{start}{letter}{end}"
        for start in ("", "c", "clinical")
        for end in ("", "stage", "category", "classification")
    )
    return Field(
        letter.upper(),
        headings,
        parse,
        tuple(f"{letter.upper()}{words.split()[0]}" for key, words in meanings.items() if key is not None),
    )


_SMOKING = ("never", "former", "current")
_SIGNS = ("+", "-")
_yes_or_no = one_of(YES_OR_NO)
_VOLUME_HEADINGS = (
    "gtvp gtvpvolume gtv gtvvolume tumourvolume tumorvolume volume primaryvolume primarytumourvolume "
    "primarytumorvolume gtvprimary"
)


def _simplified(values: dict[str, Any]) -> dict[str, Any]:
    site, in_tonsil = values.get("site", (None, None))
    in_tonsil = agreed("the subsite", in_tonsil, values.pop("subsite", None), values.pop("tonsil_or_bot", None))
    site = site or (OROPHARYNX if in_tonsil else None)
    letter, ever, current = (values.pop(name, None) for name in ("n2_sub", "ever_smoker", "current_smoker"))
    statuses = tuple(
        status
        for status in values.get("smoking", _SMOKING)
        if ever in (None, status != "never") and current in (None, status == "current")
    )
    if not statuses:
        raise OncoDLError("Two values disagree about smoking.")
    volumes_ml = [values.pop(name) for name in ("gtvp_ml", "gtvp_mm3", "gtv_source_ml") if name in values]
    merged = {
        "site": site and (site, in_tonsil if site == OROPHARYNX else None),
        "sex": agreed("the sex", values.get("sex"), values.pop("male", None)),
        "n": f"2{letter}" if letter and values.get("n") == "2" else values.get("n"),
        "m": agreed("metastases", values.get("m"), values.pop("m1", None)),
        "largest_node_cm": agreed(
            "the largest node", values.get("largest_node_cm"), values.pop("largest_node_mm", None)
        ),
        "smoking": None if statuses == _SMOKING else statuses,
        "gtvp_ml": volumes_ml[0] if volumes_ml else None,
    }
    return values | {name: value for name, value in merged.items() if value is not None}


FORM = Form(
    {
        "age": AGE,
        "sex": SEX,
        "male": Field(
            "Male",
            "ismale gender1m0f",
            one_of({True: YES_OR_NO[True] + " male m", False: YES_OR_NO[False] + " female f"}),
        ),
        "site": Field(
            "Site",
            "dssite diseasesite primarysite tumoursite tumorsite primary location primarytumoursite primarytumorsite",
            _parse_site,
            (
                "Oropharynx",
                "Tonsil",
                "Base of tongue",
                "Other oropharynx",
                "Larynx",
                "Hypopharynx",
                "Nasopharynx",
                "Oral cavity",
                "Unknown primary",
                "Other",
            ),
            ("unknown",),
        ),
        "subsite": Field("Subsite", "tumoursubsite tumorsubsite", _subsite),
        "tonsil_or_bot": Field("Tonsil or base of tongue", "tonsilbot tonsilortonguebase", _yes_or_no),
        "tnm_edition": Field(
            "TNM edition",
            "edition ajcc ajccedition stagingedition tnmversion tnm uiccedition",
            one_of({7: "7 6", 8: "8"}, r"ajcc|uicc|tnm|th|ed(ition)?|v"),
            ("TNM 7", "TNM 8", "Not known"),
        ),
        "t": _stage("t", {0: "0 is", 1: "1 1a 1b", 2: "2 2a 2b", 3: "3", 4: "4 4a 4b", None: "x"}),
        "n": _stage("n", {**{one: one for one in ("0", "1", "2", "2a", "2b", "2c", "3", "3a", "3b", "+")}, None: "x"}),
        "n2_sub": Field("N2 letter", "", one_of({one: f"{one} 2{one} n2{one}" for one in "abc"})),
        "node_count": Field("Nodes involved", "nodes numberofnodes nodenumber", amount(0, 200)),
        "largest_node_cm": Field("Largest node, cm", "nodesizecm largestnodesizecm", amount(0, 25, r"\s*cm")),
        "largest_node_mm": Field("Largest node, mm", "nodesizemm largestnodesizemm", amount(0, 25, r"\s*mm", 0.1)),
        "node_side": Field(
            "Side of nodes",
            "nodelaterality nodallaterality",
            one_of({False: "ipsilateral ipsi unilateral", True: "bilateral contralateral contra both"}),
            ("Ipsilateral", "Bilateral", "Contralateral"),
        ),
        "m": _stage("m", {False: "0", True: "1", None: "x"}),
        "m1": Field(
            "Distant metastases",
            "metastases",
            one_of({True: YES_OR_NO[True] + " m1", False: YES_OR_NO[False] + " m0", None: "mx"}),
        ),
        "ecog": Field(
            "ECOG",
            "ecogps ps performancestatus whops who ecogperformancestatus ecogscore zubrod",
            one_of(
                {
                    (low, high): str(low) if low == high else f"{low}-{high}"
                    for low in range(5)
                    for high in (low, low + 1)
                    if high < 5
                },
                r"ecog|who|ps|-pt",
            ),
            ("0", "1", "2", "3", "4"),
        ),
        "smoking": Field(
            "Smoking",
            "smokingstatus smoker smokinghistory tobacco tobaccouse",
            one_of(
                {
                    ("never",): "never neversmoker neversmoked nonsmoker non no n 0 none false",
                    ("former",): "former formersmoker ex exsmoker previous past quit",
                    ("current",): "current currentsmoker active activesmoker",
                    ("former", "current"): "yes y 1 ever eversmoker smoker true formerorcurrent",
                    ("never", "former"): "notcurrent",
                }
            ),
            ("Never", "Former", "Current", "Former or current", "Not current"),
            ("none",),
        ),
        "ever_smoker": Field("Ever smoked", "", _yes_or_no),
        "current_smoker": Field("Smokes now", "currentlysmoking", _yes_or_no),
        "pack_years": Field("Pack-years", "py smokingpy packyrs packyear smokingpackyears", _pack_years),
        "hpv": Field(
            "p16 or HPV",
            "p16 hpvstatus hpvstatus01 p16status hpvp16 p16hpv hpvp16status p16ihc",
            one_of(
                {
                    True: "positive pos + +ve 1 yes y true yespositive",
                    False: "negative neg - -ve 0 no n false yesnegative",
                    None: "equivocal",
                },
                r"(p16|hpv)(-(?=pos|neg))?",
            ),
            ("Positive", "Negative"),
            _SIGNS,
        ),
        "chemo": Field(
            "Chemotherapy",
            "concurrentchemo concurrentchemotherapy",
            one_of(
                {
                    True: YES_OR_NO[True] + " concurrent cisplatin carboplatin crt chemort chemoradiation",
                    False: YES_OR_NO[False] + " rt rtalone radiation",
                }
            ),
            ("Yes", "No"),
            ("none", "+"),
        ),
        "gtvp_ml": Field(
            "GTVp, mL",
            with_units(_VOLUME_HEADINGS, "", "ml", "cc", "cm3", "ccm"),
            amount(0, 5000, r"\s*(?:ml|cc|cm3)"),
        ),
        "gtvp_mm3": Field("GTVp, mm3", with_units(_VOLUME_HEADINGS, "mm3"), large_amount(5000, factor=0.001)),
        "gtv_source_ml": Field("The source's GTV, mL", "", amount(0, 5000)),
    },
    _simplified,
)
