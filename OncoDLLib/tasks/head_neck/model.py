"""The patients for whom a head and neck model holds."""

from OncoDLLib.tasks.head_neck.evidence import SITES, Facts
from OncoDLLib.tasks.linear_model import LinearModel


class HeadNeckModel(LinearModel):
    most_volume_ml: float
    sites: tuple[str, ...]

    def why_outside(self, facts: Facts) -> str:
        if (volume_ml := facts.evidence.exact["volume"]) and volume_ml > self.most_volume_ml:
            return f"The model holds for tumours of up to {self.most_volume_ml:g} mL."
        if not any(SITES[level] in self.sites for level in facts.possible("site")):
            return f"The model does not hold for this site ({facts.site})."
        return self.why_age_is_outside(facts.evidence)
