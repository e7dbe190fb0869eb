"""What a study asks of the items in each stage."""

from dataclasses import dataclass

from harness.run.plan import Arm, Variant

ALPHAS = tuple(step / 2 for step in range(-4, 5))


@dataclass(frozen=True)
class Arms:
    baseline: str
    condition: str

    @property
    def observed(self) -> list[Variant]:
        names = (self.baseline, self.condition)
        return [Variant(name, view) for name in names for view in ("clean", "corrupted")]

    @property
    def paired(self) -> list[Arm]:
        return [Arm("unsteered", Variant(name)) for name in (self.baseline, self.condition)]

    def layer_sweep(self, depth: int) -> list[Arm]:
        """Always at ±1, so that the choice of layer does not depend on `--alpha`."""
        variants = [
            self.along("refusal", (layer,), a) for layer in range(depth) for a in (-1.0, 1.0)
        ]
        return [Arm.steered("layer_sweep", variant, "sweeps") for variant in variants]

    def steering(self, layers: tuple[int, ...], alpha: float, draws: int) -> list[Arm]:
        corrupted = Variant(self.condition, "corrupted", "refusal", layers, -alpha)
        return [
            Arm.steered("suppress", self.along("refusal", layers, -alpha)),
            Arm.steered("amplify", self.along("refusal", layers, alpha)),
            *(
                Arm.steered("alpha_sweep", self.along("refusal", layers, a), "sweeps")
                for a in ALPHAS
            ),
            *(
                Arm.steered(name, self.along(f"{name}-{draw}", layers, -alpha), "controls", draw)
                for name in ("random", "shuffled")
                for draw in range(draws)
            ),
            Arm("ban", Variant(self.condition, bans_refusal=True), "controls"),
            Arm.steered("corrupted_suppress", corrupted, "controls"),
        ]

    @property
    def corrupted(self) -> list[Arm]:
        return [Arm("corrupted", Variant(self.condition, "corrupted"), "controls")]

    def blank(self, layers: tuple[int, ...] | None, alpha: float) -> list[Arm]:
        names = (self.baseline, self.condition)
        arms = [Arm("blank", Variant(name, "blank"), "controls") for name in names]
        if layers:
            variant = Variant(self.condition, "blank", "refusal", layers, -alpha)
            arms.append(Arm.steered("blank_suppress", variant, "controls"))
        return arms

    def along(self, direction: str, layers: tuple[int, ...], alpha: float) -> Variant:
        return Variant(self.condition, "clean", direction, layers, alpha)
