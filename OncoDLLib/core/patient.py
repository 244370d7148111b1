"""Who an image belongs to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Patient:
    """Values as DICOM spells them. All are empty for image files, which name nobody."""

    name: str = ""
    id: str = ""
    birth_date: str = ""
    sex: str = ""

    @property
    def display_name(self) -> str:
        family, *others = self.name.split("=")[0].split("^")
        return ", ".join(filter(None, [family, " ".join(filter(None, others))]))

    def __str__(self) -> str:
        return f"{self.display_name or 'Unnamed patient'} (ID {self.id or 'missing'})"


def readable_date(dicom_date: str) -> str:
    is_full_date = len(dicom_date) == 8 and dicom_date.isdigit()
    return f"{dicom_date[:4]}-{dicom_date[4:6]}-{dicom_date[6:]}" if is_full_date else dicom_date
