"""One emergency stop. It reads a scenario as JSON, and prints the outputs as JSON."""

import json
import sys

GRIP = {"dry": 8.5, "wet": 5.5}  # The deceleration that the road allows, in m/s².
TRIGGER = 3.0  # The brake is called for at this time to collision, in s.
STEP = 0.005


def simulate(speed, lead_speed, gap, lead_braking, delay, road):
    time, brakes_at = 0.0, float("inf")
    while speed > 0 and gap > 0:
        if gap < TRIGGER * (speed - lead_speed):
            brakes_at = min(brakes_at, time + delay)
        if time >= brakes_at:
            speed -= GRIP[road] * STEP
        lead_speed = max(0.0, lead_speed - min(lead_braking, GRIP[road]) * STEP)
        gap -= (speed - lead_speed) * STEP
        time += STEP
        if time >= brakes_at and speed <= lead_speed:
            break
    impact_speed = speed - lead_speed if gap <= 0 else 0.0
    return {"closest_gap": max(gap, 0.0), "impact_speed": impact_speed}


if __name__ == "__main__":
    scenario = json.load(sys.stdin)
    scenario["road"] = sys.argv[sys.argv.index("--road") + 1]
    print(json.dumps(simulate(**scenario)))
