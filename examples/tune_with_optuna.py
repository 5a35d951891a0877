"""Drive polygen from Optuna: python tune_with_optuna.py IN.c TRIALS [the program's arguments]"""

import json
import sys

import optuna

import polygen


def main(path: str, trials: str, *arguments: str) -> None:
    space = polygen.load(path).space(target="openmp")
    results: dict[str, polygen.Result] = {}

    def objective(trial: optuna.Trial) -> float:
        config = {key: trial.suggest_categorical(key, values) for key, values in space.choices.items()}
        if not space.allows(config):
            raise optuna.TrialPruned
        variant = space.generate(config)
        if variant.digest not in results:
            results[variant.digest] = polygen.measure(variant, timeout=10, arguments=arguments)
        if (seconds := results[variant.digest].seconds) is None:
            raise optuna.TrialPruned(results[variant.digest].message)
        return seconds

    study = optuna.create_study()
    study.enqueue_trial(space.default)
    study.optimize(objective, n_trials=int(trials))
    print(json.dumps(study.best_params))


if __name__ == "__main__":
    main(*sys.argv[1:])
