"""Draw the made-up pages that messages.jsonl names as pages/NAME.png."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

# Each page is (width, height, paper, ink, accent, text). A line of text is a heading after "#",
# a rule when "-", a left or right bubble after "<" or ">", and two columns around "|".
# fmt: off
PAGES: dict[str, tuple[int, int, str, str, str, str]] = {
    "receipt": (480, 760, "#f7f5ee", "#222222", "#222222",
        "#FERNHILL GROCER\n14 March 2024|17:42\n-\nOat milk|$3.49\nRye bread|$4.25\n"
        "Bananas|$1.80\nCoffee beans|$11.50\n-\nSubtotal|$21.04\nTax|$1.26\nTOTAL|$22.30\n"
        "Paid by|VISA"),
    "medicine": (720, 460, "#ffffff", "#111111", "#0b6b4f",
        "#Larkspur Pharmacy\nPatient: Nora Whitfield\nAMOXICILLIN 500 mg\n"
        "Take 1 capsule 3 times a day\nfor 7 days, with water.\n-\nQty: 21|Refills: 0"),
    "letter": (600, 780, "#fffdf6", "#1d2433", "#27457a",
        "#Birchway Dental\n2 October 2024\n\nDear Mr Okafor,\nYour check-up is booked for\n"
        "Tuesday 22 October at 9:15 am\nwith Dr Lindqvist, in Room 4.\n"
        "Please bring your insurance card.\n\nYours sincerely,\nPaula Reyes, Reception"),
    "menu": (540, 720, "#22332b", "#f4efdc", "#f2c14e",
        "#The Copper Kettle\nLUNCH\n-\nTomato soup|$6\nGreek salad|$9\nChicken wrap|$11\n"
        "Mushroom risotto|$14\nLemon tart|$5\n-\nServed 11 am to 3 pm"),
    "ticket": (760, 400, "#ffe9c7", "#2b1a08", "#b5450b",
        "#NORTHLINE RAIL\nFrom: Leeds|To: Glasgow\nDate: 8 June|Departs: 10:35\n-\n"
        "Coach: C|Seat: 47\nAdult single|Standard class"),
    "form": (600, 720, "#eef3fa", "#15213a", "#15213a",
        "#Library Card Application\nFirst name:|Imogen\n-\nSurname:|Castellano\n-\n"
        "Date of birth:|5 May 1991\n-\nTown:|Ashford\n-\nPhone:|\n-\nOccupation:|Nurse"),
    "chat": (460, 800, "#101114", "#f2f2f2", "#2f6fed",
        "#Marco\n-\n<Still on for Friday?\n>Yes! Where?\n<Bella Napoli, 7:30\n"
        ">Shall I bring anything?\n<Just my blue scarf\n>Will do, see you!"),
    "error": (740, 400, "#2b2d31", "#ececec", "#ff6b6b",
        "#Backup failed\nNot enough space on drive E:\nNeeded: 12 GB|Free: 3 GB\n"
        "Error code: 507\n-\n[ Retry ]|[ Cancel ]"),
    "weather": (430, 800, "#2f77c4", "#ffffff", "#ffe27a",
        "08:12|Battery 64%\n#Lisbon\n#19°C\nPartly cloudy\nWind|14 km/h\n-\nMon|Sunny 23°\n"
        "Tue|Rain 16°\nWed|Cloudy 18°\nThu|Sunny 25°"),
    "nutrition": (520, 680, "#ffffff", "#000000", "#000000",
        "#Honey Granola\nServing size|45 g\n-\nCalories|210\nFat|8 g\nSugars|12 g\nProtein|5 g\n"
        "Sodium|95 mg\n-\nContains: almonds, oats"),
    "parcel": (700, 500, "#d9b98a", "#1a1208", "#a31515",
        "#FRAGILE\nTO: Hana Petrovic\n82 Willow Lane, Denver\n-\nFROM: Tidewater Ceramics\n"
        "Weight: 2.4 kg|Box 1 of 3\nTracking: ZX48215"),
    "settings": (440, 780, "#000000", "#f5f5f5", "#4cd964",
        "#Settings\nWi-Fi|MapleHouse\n-\nBluetooth|Off\n-\nAirplane mode|Off\n-\n"
        "Battery|37%\n-\nStorage free|18 GB\n-\nLanguage|English"),
}
# fmt: on
MARGIN = 30


def draw(folder: Path) -> None:
    """Write every page into the folder as NAME.png."""
    folder.mkdir(parents=True, exist_ok=True)
    body, heading = ImageFont.load_default(32), ImageFont.load_default(42)
    for name, (width, height, paper, ink, accent, text) in PAGES.items():
        page = Image.new("RGB", (width, height), paper)
        pen = ImageDraw.Draw(page)
        lines = text.split("\n")
        step = (height - 2 * MARGIN) / len(lines)
        for row, line in enumerate(lines):
            y = MARGIN + (row + 0.5) * step
            if line == "-":
                pen.line((MARGIN, y, width - MARGIN, y), fill=ink, width=2)
            elif line.startswith("#"):
                pen.text((width / 2, y), line[1:], fill=accent, font=heading, anchor="mm")
            elif line.startswith(("<", ">")):
                span = pen.textlength(line[1:], font=body) + 32
                x, fill = (width - MARGIN - span, accent) if line[0] == ">" else (MARGIN, "#3a3b40")
                pen.rounded_rectangle((x, y - 32, x + span, y + 32), radius=22, fill=fill)
                pen.text((x + 16, y), line[1:], fill=ink, font=body, anchor="lm")
            else:
                left, _, right = line.partition("|")
                pen.text((MARGIN, y), left, fill=ink, font=body, anchor="lm")
                pen.text((width - MARGIN, y), right, fill=ink, font=body, anchor="rm")
        page.save(folder / f"{name}.png")
